package server

import (
	"context"
	"slices"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/wire"
)

// channel is what a session knows of one of its channels. The session's mutex guards it.
type channel struct {
	// loop is nil while the queue is looked up.
	loop *partitionRunner
	// endLookUp is set meanwhile. A look-up ends with its channel, so the limit on channels is one on look-ups too.
	endLookUp context.CancelFunc
	// noPut and noGet say why the token allows that not, or are nil.
	noPut, noGet *model.Error
	// groups has those of a client that count against MaxConsumers.
	groups map[wire.GroupID]struct{}
	// returning is set until the first report of a client that has had the queue open before.
	returning bool
}

// grant decides what a token allows on a channel. Nobody but its owner makes a reply queue.
func (ss *session) grant(f *wire.Open, queue string) (*channel, error) {
	c := &channel{noPut: ss.caller.Grants.RefusePut(queue), noGet: ss.caller.RefuseGet(queue, f.Secret), returning: f.Again}
	switch {
	case ss.who.Role == auth.RoleNode && !ss.fromNode():
		return nil, model.Errorf(model.CodeForbidden, "a node token only starts a node: use one made by \"ramify invite client\"")
	case c.noPut != nil && c.noGet != nil:
		return nil, model.Errorf(model.CodeForbidden, "%v; and %v", c.noPut, c.noGet)
	case c.noGet != nil && f.Secret != "":
		return nil, c.noGet
	}
	f.Again, f.Secret = f.Again || c.noGet != nil && model.IsReplyQueue(queue), ""
	return c, nil
}

// screen answers what the token or a limit does not allow, and reports whether the frame is to go on to the loop.
// A channel's puts are all refused or none is, so its receipts keep their order.
func (ss *session) screen(c *channel, frame wire.ChannelFrame) bool {
	switch f := frame.(type) {
	case *wire.Ask:
		if c.noPut != nil {
			// The put is dropped as it comes, so it needs no credit.
			ss.link.Send(&wire.Grant{Channel: f.Channel})
		}
		return c.noPut == nil
	case *wire.Put:
		if c.noPut != nil {
			ss.link.Send(&wire.Receipt{Channel: f.Channel, Tag: f.Tag, Outcome: wire.Refused, Error: c.noPut})
		}
		return c.noPut == nil
	case *wire.Report:
		if ss.seat == &ss.server.quotas.clients && len(f.Added)+len(f.Removed) > 0 {
			ss.screenGroups(c, f)
		}
	case *wire.Close:
		if c.endLookUp != nil {
			c.endLookUp()
		}
		ss.server.quotas.consumers.free(len(c.groups))
		delete(ss.channels, f.Channel)
	}
	return true
}

// screenGroups takes the refused groups out of a report. The loop ignores all that is said of a group that it does not know.
func (ss *session) screenGroups(c *channel, report *wire.Report) {
	s := ss.server
	q, limit := &s.quotas.consumers, s.config.orDefaults().MaxConsumers
	// A limit is for newcomers. It must not end a consumer that comes back after a failure, or moves to a new group.
	room := limit
	if c.returning || c.retiresGroup(report) {
		room *= 2
	}
	var refusals []wire.Refusal
	refusal := c.noGet
	report.Added = slices.DeleteFunc(report.Added, func(added wire.NewGroup) bool {
		if c.has(added.Group) {
			return false
		}
		if refusal == nil && !q.take(room) {
			refusal = s.atLimit(q, "%s has as many consumers as --max-consumers allows (%d): use another node or proxy, or raise the limit", s.self.Name, limit)
		}
		if refusal != nil {
			refusals = append(refusals, wire.Refusal{Group: added.Group, Error: refusal})
			return true
		}
		if c.groups == nil {
			c.groups = map[wire.GroupID]struct{}{}
		}
		c.groups[added.Group] = struct{}{}
		return false
	})
	for part := range slices.Chunk(refusals, refusalsInFrame) {
		ss.link.Send(&wire.Confirm{Channel: report.Channel, Refusals: part})
	}
	before := len(c.groups)
	for _, id := range report.Removed {
		delete(c.groups, id)
	}
	q.free(before - len(c.groups))
	c.returning = false
}

const refusalsInFrame = 1024

func (c *channel) has(group wire.GroupID) bool {
	_, ok := c.groups[group]
	return ok
}

func (c *channel) retiresGroup(report *wire.Report) bool {
	return slices.ContainsFunc(report.Removed, c.has) ||
		slices.ContainsFunc(report.Demands, func(d wire.Demand) bool { return d.Consumers == 0 && c.has(d.Group) })
}
