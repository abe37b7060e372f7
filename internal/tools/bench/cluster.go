package bench

import (
	"context"
	"crypto/rand"
	"fmt"
	mathrand "math/rand/v2"
	"net"
	"path/filepath"
	"strings"
)

const clusterNodes = 3

// cluster sends each turn to the next of three nodes. So it does with the floor, whose
// three processes keep three replicas of their log.
func (r *run) cluster(ctx context.Context) error {
	secret := []string{"PIPELINE_CLUSTER_SECRET=" + rand.Text()}
	nodes, err := startCluster(ctx, func(name string, flags []string) (*child, error) {
		return r.launch(name, secret, flags...)
	})
	if err != nil {
		return err
	}
	floors, err := startCluster(ctx, func(name string, flags []string) (*child, error) {
		return r.start(secret, append([]string{"bench", "floor", filepath.Join(r.Dir, "floor-"+name), r.model.URL}, flags...)...)
	})
	if err != nil {
		return err
	}
	return r.compare(ctx, contest{name: "three nodes in rotation", goal: 1.5, turns: 150, sides: [2]side{chatSide(style{}, nodes...), floorSide(style{}, floors...)}})
}

// startCluster gives launch the flags that make each process a member, and waits until all are ready.
func startCluster(ctx context.Context, launch func(name string, flags []string) (*child, error)) (members []*child, _ error) {
	routes, err := freeAddresses(clusterNodes)
	if err != nil {
		return nil, err
	}
	for i, route := range routes {
		name := fmt.Sprint("n", i+1)
		member, err := launch(name, []string{"--name", name, "--cluster-listen", route, "--peers", strings.Join(routes, ",")})
		if err != nil {
			return nil, err
		}
		members = append(members, member)
	}
	for _, member := range members {
		if err := member.ready(ctx); err != nil {
			return nil, err
		}
	}
	return members, nil
}

// freeAddresses takes ports just below those that systems hand out. Any listener
// might be given one of those before the member that it is meant for has started.
func freeAddresses(n int) (addresses []string, _ error) {
	const first, count = 28_000, 4000
	for _, offset := range mathrand.Perm(count) {
		listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", first+offset))
		if err != nil {
			continue
		}
		addresses = append(addresses, listener.Addr().String())
		if err := listener.Close(); err != nil || len(addresses) == n {
			return addresses, err
		}
	}
	return nil, fmt.Errorf("too few of the ports from %d to %d are free", first, first+count-1)
}
