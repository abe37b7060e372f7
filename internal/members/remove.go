package members

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/turnpipe/turnpipe/internal/archive"
	"github.com/turnpipe/turnpipe/internal/work"
)

const (
	removeSubject = "pipeline.members.remove"

	stepEvery = 200 * time.Millisecond
	// stepTimeout covers a survey and a request to JetStream.
	stepTimeout = 2*answerTimeout + time.Second
	// A removal gives up when no leader has answered for leaderTimeout, which outlasts an
	// election, or when nothing has been copied for stallTimeout.
	leaderTimeout = 20 * time.Second
	stallTimeout  = 2 * time.Minute
)

// Every [RefusalError] matches ErrRefused, and one of a name that no node has also ErrUnknown.
var (
	ErrRefused = errors.New("the node may not be removed")
	ErrUnknown = errors.New("there is no such node")
)

// RefusalError is why a node may not be removed.
type RefusalError struct {
	Reason string `json:"reason"`
	// Unknown says that no node has that name.
	Unknown bool `json:"unknown,omitempty"`
}

func (r *RefusalError) Error() string { return r.Reason }

// Is implements [errors.Is].
func (r *RefusalError) Is(target error) bool {
	return target == ErrRefused || r.Unknown && target == ErrUnknown
}

func refusal(format string, args ...any) *RefusalError {
	return &RefusalError{Reason: fmt.Sprintf(format, args...)}
}

// Removal asks for a node to be taken out.
type Removal struct {
	Name string `json:"name"`
	// AcceptLoss allows it even if the node may have the only copy of some records.
	AcceptLoss bool `json:"acceptLoss,omitempty"`
}

// step is the leader's answer to a [Removal]: how far it has got. The removal is over when
// it is refused, or waits for nothing.
type step struct {
	Refusal *RefusalError `json:"refusal,omitempty"`
	// Waiting says for what, and Uncopied is a measure of that which falls.
	Waiting  string `json:"waiting,omitempty"`
	Uncopied uint64 `json:"uncopied,omitempty"`
	View     View   `json:"view"`
}

// retirement is the running node whose copies are being moved off it, and when that was last asked for.
type retirement struct {
	id    string
	asked time.Time
}

// Remove takes a node out, and waits until the others have made up for its copies as far as
// they can. It returns the cluster as it then is. It can be repeated, through any node.
//
// The leader takes each step, so that two removals cannot each count on the other's node.
func (c *Cluster) Remove(ctx context.Context, removal Removal, progress archive.Progress) (View, error) {
	if err := c.checkMajority(ctx); err != nil {
		return View{}, err
	}
	var most uint64
	least, answered, advanced := uint64(math.MaxUint64), time.Now(), time.Now()
	for range work.Every(ctx, stepEvery) {
		var s step
		if err := c.request(ctx, stepTimeout, removeSubject, removal, &s); err != nil {
			if time.Since(answered) > leaderTimeout {
				return View{}, fmt.Errorf("the cluster's leader does not answer (%w): finish any upgrade, and run this again", err)
			}
			continue
		}
		answered = time.Now()
		if s.Uncopied < least || s.Uncopied > most {
			least, most, advanced = s.Uncopied, max(most, s.Uncopied), time.Now()
		}
		switch {
		case s.Refusal != nil:
			return View{}, s.Refusal
		case s.Waiting == "":
			return s.View, nil
		case time.Since(advanced) > stallTimeout:
			return View{}, fmt.Errorf("still waiting until %s: see `pipeline doctor`, and run this again", s.Waiting)
		}
		progress(most-s.Uncopied, most)
	}
	return View{}, ctx.Err()
}

// checkMajority refuses at once where no leader can be elected.
func (c *Cluster) checkMajority(ctx context.Context) error {
	s, err := c.survey(ctx)
	if err != nil {
		return err
	}
	if up := len(s.up(s.members)); up <= len(s.members)/2 {
		return refusal("only %d of the %d nodes answer, and a removal takes a majority: start %s. If a majority is lost for good, restore a backup into a new cluster",
			up, len(s.members), strings.Join(s.names(s.down()), " or "))
	}
	return nil
}

func (c *Cluster) answerRemoval(msg *nats.Msg) {
	var removal Removal
	if !c.cfg.Server().JetStreamIsLeader() || json.Unmarshal(msg.Data, &removal) != nil {
		return
	}
	c.changing.Lock()
	defer c.changing.Unlock()
	next, err := c.advance(context.Background(), removal)
	if err != nil {
		next = step{Waiting: fmt.Sprintf("JetStream takes the change (%v)", err)}
	}
	text, _ := json.Marshal(next) // it is a plain struct
	_ = msg.Respond(text)         // the asker asks again
}

// advance takes a removal one step on, from whatever state the cluster is in.
func (c *Cluster) advance(ctx context.Context, removal Removal) (step, error) {
	s, err := c.survey(ctx)
	if err != nil {
		return step{}, err
	}
	id := peerID(removal.Name)
	if s.isMember(removal.Name) || s.roster.isRemoved(removal.Name) {
		id = removal.Name // it is listed by its id, for want of a name
	}
	next := step{Waiting: "the other nodes have made their copies", Uncopied: s.uncopied(), View: c.view(s)}
	switch {
	case s.roster.isRemoved(id) && s.isMember(id):
		return next, c.drop(ctx, id)
	case s.roster.isRemoved(id):
		if next.Uncopied == 0 {
			next.Waiting = ""
		}
		return next, nil
	}
	if next.Refusal = c.check(s, id, removal); next.Refusal != nil {
		return next, nil //nolint:nilerr // a refusal is the step's result, and no failure to take it
	}
	if s.isUp(id) {
		c.retiring = retirement{id, time.Now()}
		if ready, err := c.retire(ctx, s, id); !ready {
			return next, err
		}
	}
	// From here on any leader finishes it, even if nobody asks again.
	c.cfg.Logger.Info("removing a node from the cluster", "node", removal.Name)
	c.learn(roster{Removed: []string{id}})
	c.greet()
	return next, c.drop(ctx, id)
}

// check returns why the node may not be removed, or nil.
func (c *Cluster) check(s *survey, id string, removal Removal) *RefusalError {
	name, down := removal.Name, s.names(s.down())
	switch other := c.retiring; {
	case !s.isMember(id):
		return &RefusalError{Unknown: true, Reason: fmt.Sprintf("the cluster has no node named %q: its nodes are %s", name, strings.Join(s.names(s.members), ", "))}
	case other.id != id && s.isMember(other.id) && time.Since(other.asked) < stepTimeout:
		return refusal("%s is being removed: wait for that, since nodes leave one at a time", s.roster.nameOf(other.id))
	case len(s.members) <= leastQuorum:
		return refusal("removing %s would leave one node, and a cluster needs %d for a quorum: add a node first", name, leastQuorum)
	case s.isUp(id) && len(down) > 0:
		return refusal("%s is running, and the quorum may depend on it while %s is down: start that, or first run `pipeline nodes remove %[2]s`", name, down[0])
	case !s.isUp(id) && !removal.AcceptLoss && s.mayLoseRecords(id, c.cfg.LogAccount):
		return refusal("the nodes that are down (%s) may have the only copies of the latest turns: start one of them. "+
			"If they are lost for good, run `pipeline nodes remove %s --accept-loss`", strings.Join(down, ", "), name)
	}
	return nil
}

// mayLoseRecords reports whether a stream that a lost node kept has lost its majority. The
// copy that is left need not have every acknowledged record.
func (s *survey) mayLoseRecords(id, account string) bool {
	if len(s.down()) >= Copies {
		return true // a stream may be left with no node to report it
	}
	return slices.ContainsFunc(s.groups, func(g *group) bool {
		return g.account == account && g.isOn(id) && len(g.voters()) < leastQuorum
	})
}

// retire prepares for a running node to leave, and reports whether it can. Where there is
// another node to take its copies, they are moved first, so that there are never fewer.
func (c *Cluster) retire(ctx context.Context, s *survey, id string) (ready bool, _ error) {
	if id == s.leader {
		return false, c.askJetStream(ctx, server.JSApiLeaderStepDown, struct{}{})
	}
	holds := slices.ContainsFunc(s.groups, func(g *group) bool { return g.isOn(id) })
	if holds && len(s.members) > Copies {
		return false, c.askJetStream(ctx, server.JSApiEvacuateServer, server.JSApiMetaServerEvacuateRequest{Peer: id})
	}
	return s.uncopied() == 0, nil
}

func (c *Cluster) drop(ctx context.Context, id string) error {
	return c.askJetStream(ctx, server.JSApiRemoveServer, server.JSApiMetaServerRemoveRequest{Peer: id})
}

func (c *Cluster) askJetStream(ctx context.Context, subject string, request any) error {
	var answer server.ApiResponse
	if err := c.request(ctx, answerTimeout, subject, request, &answer); err != nil {
		return err
	}
	if answer.Error != nil {
		return errors.New(answer.Error.Description)
	}
	return nil
}

func (c *Cluster) request(ctx context.Context, timeout time.Duration, subject string, request, answer any) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	text, _ := json.Marshal(request) // requests are plain structs
	msg, err := c.cfg.System.RequestWithContext(ctx, subject, text)
	if err != nil {
		return err
	}
	return json.Unmarshal(msg.Data, answer)
}
