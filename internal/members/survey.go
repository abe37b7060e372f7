package members

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

// A busy replica is always a little behind, so it counts as a copy up to these.
const (
	maxSilence = 5 * time.Second
	maxLag     = 1000
)

// survey is what the servers that answer say of the cluster. It names nodes by peer id.
type survey struct {
	roster roster
	// members are those that vote, and leader leads them, unless it is "".
	members []string
	leader  string
	// reports has an entry for each server that is up.
	reports map[string]*server.JSInfo
	// stopped has those that answer with their storage off, as on a full disk.
	stopped []string
	groups  []*group
}

// group is a stream, or a consumer that is replicated.
type group struct {
	account, stream, consumer string
	// info is its leader's if it has one, and reporter is whose it is.
	info     *server.ClusterInfo
	reporter string
	// reached has the last sequence of each node that reports it. A consumer has 0 for all.
	reached map[string]uint64
}

// survey asks every server, and waits for those that this one has a route to.
func (c *Cluster) survey(ctx context.Context) (*survey, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	answers, err := c.cfg.System.SubscribeSync(c.cfg.System.NewInbox())
	if err != nil {
		return nil, err
	}
	defer func() { _ = answers.Unsubscribe() }() // fails only if it is gone already
	if err := c.cfg.System.PublishRequest("$SYS.REQ.SERVER.PING.JSZ", answers.Subject, []byte(`{"consumer":true}`)); err != nil {
		return nil, err
	}
	awaited := map[string]bool{c.cfg.Name: true}
	for _, route := range c.routes() {
		awaited[route.RemoteName] = true
	}
	c.learn(roster{Names: slices.Collect(maps.Keys(awaited))}) // a node of the last release sends no greeting
	s := &survey{roster: c.known(), reports: map[string]*server.JSInfo{}}
	for len(awaited) > 0 {
		msg, err := answers.NextMsgWithContext(ctx)
		if err != nil {
			break // the rest are down
		}
		var answer server.ServerAPIJszResponse
		if json.Unmarshal(msg.Data, &answer) != nil || answer.Server == nil {
			continue
		}
		delete(awaited, answer.Server.Name)
		if answer.Data != nil && answer.Data.Meta != nil {
			s.reports[peerID(answer.Server.Name)] = answer.Data
		} else {
			s.stopped = append(s.stopped, peerID(answer.Server.Name))
		}
	}
	s.findGroups()
	return s, s.findMembers(c.cfg.Name)
}

// findMembers takes the leader's word, and without one this node's own.
func (s *survey) findMembers(self string) error {
	reporter := peerID(self)
	for id, report := range s.reports {
		if report.Meta.Peer == id {
			reporter, s.leader = id, id
		}
	}
	report := s.reports[reporter]
	if report == nil {
		return fmt.Errorf("the NATS server of %s does not describe the cluster: ask another node", self)
	}
	s.members = []string{reporter}
	for _, replica := range report.Meta.Replicas {
		s.members = append(s.members, replica.Peer)
	}
	slices.SortFunc(s.members, func(a, b string) int { return cmp.Compare(s.roster.nameOf(a), s.roster.nameOf(b)) })
	s.members = slices.Compact(s.members)
	return nil
}

func (s *survey) findGroups() {
	found := map[[3]string]*group{}
	add := func(reporter string, key [3]string, info *server.ClusterInfo, reached uint64) {
		if info == nil || info.RaftGroup == "" || key[2] != "" && len(info.Replicas) == 0 {
			return // a reader of the log has one copy, and is made again when that goes
		}
		g := found[key]
		if g == nil {
			g = &group{account: key[0], stream: key[1], consumer: key[2], reached: map[string]uint64{}}
			found[key], s.groups = g, append(s.groups, g)
		}
		if g.info == nil || peerID(info.Leader) == reporter {
			g.info, g.reporter = info, reporter
		}
		g.reached[reporter] = reached
	}
	for id, report := range s.reports {
		for _, account := range report.AccountDetails {
			for _, stream := range account.Streams {
				add(id, [3]string{account.Name, stream.Name}, stream.Cluster, stream.State.LastSeq)
				for _, consumer := range stream.Consumer {
					add(id, [3]string{account.Name, stream.Name, consumer.Name}, consumer.Cluster, 0)
				}
			}
		}
	}
	slices.SortFunc(s.groups, func(a, b *group) int {
		return cmp.Or(cmp.Compare(a.stream, b.stream), cmp.Compare(a.consumer, b.consumer))
	})
}

func (s *survey) isUp(id string) bool { return s.reports[id] != nil }

func (s *survey) isMember(id string) bool { return slices.Contains(s.members, id) }

// up returns those of the nodes that are members, and answer.
func (s *survey) up(ids []string) []string {
	return slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return !s.isUp(id) || !s.isMember(id) })
}

func (s *survey) down() []string { return slices.DeleteFunc(slices.Clone(s.members), s.isUp) }

func (s *survey) names(ids []string) []string {
	names := make([]string, len(ids))
	for i, id := range ids {
		names[i] = s.roster.nameOf(id)
	}
	slices.Sort(names)
	return names
}

func (g *group) hasLeader() bool { return peerID(g.info.Leader) == g.reporter }

// assigned returns the nodes that have a copy, or are to get one.
func (g *group) assigned() []string {
	ids := []string{g.reporter}
	for _, replica := range g.info.Replicas {
		ids = append(ids, replica.Peer)
	}
	if g.info.Desired != nil {
		for _, replica := range g.info.Desired.Replicas {
			ids = append(ids, replica.Peer)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

func (g *group) isOn(id string) bool { return slices.Contains(g.assigned(), id) }

// voters returns the nodes that answer and take part in the group's decisions.
func (g *group) voters() []string {
	ids := []string{g.reporter}
	for _, replica := range g.info.Replicas {
		if _, reports := g.reached[replica.Peer]; reports && !replica.Pending && replica.Peer != g.reporter {
			ids = append(ids, replica.Peer)
		}
	}
	return ids
}

// current returns the voters that have caught up. Only a leader knows that.
func (g *group) current() []string {
	if !g.hasLeader() {
		return nil
	}
	ids, voters := []string{g.reporter}, g.voters()
	for _, replica := range g.info.Replicas {
		following := replica.Current || replica.Active > 0 && replica.Active < maxSilence && replica.Lag <= maxLag
		if following && slices.Contains(voters, replica.Peer) && g.behind(replica.Peer) <= maxLag {
			ids = append(ids, replica.Peer)
		}
	}
	return ids
}

// behind is how many records a node lacks.
func (g *group) behind(id string) uint64 {
	return max(g.reached[g.reporter], g.reached[id]) - g.reached[id]
}

// uncopied measures what JetStream has yet to do before every group has the copies that
// the members that are up can give it. It is 0 when nothing is.
func (s *survey) uncopied() (work uint64) {
	for _, g := range s.groups {
		assigned, current := g.assigned(), g.current()
		if len(g.voters()) < leastQuorum && slices.ContainsFunc(s.down(), g.isOn) {
			continue // it can do nothing until that node is started or removed
		}
		if len(assigned) < min(Copies, len(s.up(s.members))) || slices.ContainsFunc(assigned, s.roster.isRemoved) {
			work++
		}
		for _, id := range s.up(assigned) {
			if !slices.Contains(current, id) {
				work += 1 + g.behind(id)
			}
		}
	}
	return work
}
