package ingress

import (
	"slices"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/topic"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/routing/filter"
)

// maxRefusedPuts bounds what a channel remembers of the puts that it has refused for their topics.
const maxRefusedPuts = 64

// rights is what a link's token allows on one channel.
//
// It has no word on a Pull or on a relay's reader, which are sent everything. The loop takes those only from a node or a proxy.
type rights struct {
	queue string
	// mode is empty until the queue has been looked up.
	mode model.Mode
	// noPut, noGet and noConsume say why the token does not allow that at all, or are nil.
	noPut, noGet, noConsume *model.Error
	putTopics, getTopics    topic.Set
	// refusedPuts has the latest that had a topic which is not granted, oldest first.
	refusedPuts []refusedPut
}

type refusedPut struct {
	producer wire.ProducerID
	seq      uint64
}

// rightsOf decides what a caller may do on a channel, and takes the secret out of the frame.
// Nobody but its owner makes a reply queue, so for others the frame becomes one that makes no queue.
func rightsOf(caller auth.Caller, f *wire.Open, queue string) (rights, error) {
	if refusal := caller.RefuseQueues(); refusal != nil {
		return rights{}, refusal
	}
	r := rights{queue: queue, noConsume: caller.RefuseConsume(queue, f.Secret)}
	r.putTopics, r.noPut = caller.Grants.PutTopics(queue)
	r.getTopics, r.noGet = caller.GetTopics(queue, f.Secret)
	switch {
	case r.noPut != nil && r.noGet != nil:
		return rights{}, model.Errorf(model.CodeForbidden, "%v; and %v", r.noPut, r.noGet)
	case r.noGet != nil && f.Secret != "":
		return rights{}, r.noGet
	}
	f.Again = f.Again || r.noGet != nil && model.IsReplyQueue(queue)
	f.Secret = ""
	return r, nil
}

// confine rewrites a reader's topic pattern and filter to match only what is granted, or says why it may read nothing.
func (r *rights) confine(pattern, expression *string) *model.Error {
	if r.noGet != nil {
		return r.noGet
	}
	var err error
	*pattern, *expression, err = filter.Confine(r.getTopics, r.queue, *pattern, *expression)
	return model.AsError(err)
}

// confineGroup is confine for the subscribers of a broadcast. Any other group is of consumers, and needs the whole queue.
func (r *rights) confineGroup(interest *wire.Interest) *model.Error {
	if r.mode != model.Broadcast {
		return r.noConsume
	}
	refusal := r.confine(&interest.Topic, &interest.Filter)
	if refusal == nil && interest.Size() > wire.MaxInterestBytes {
		// The hop above would end this process's own link for it.
		return model.Errorf(model.CodeInvalid, "%s is a broadcast queue, and has no apps: leave them out", r.queue)
	}
	return refusal
}

// refusePut says why a put is refused for one of its topics, or returns nil. The loop must send that refusal, behind the receipts
// of the channel's earlier puts. As after any refusal, the producer's later batches are refused too, until it takes its next ID.
func (r *rights) refusePut(put *wire.Put) *model.Error {
	if r.putTopics.IsAll() {
		return nil
	}
	isEarlier := func(refused refusedPut) bool { return refused.producer == put.Producer && refused.seq < put.Seq }
	if slices.ContainsFunc(r.refusedPuts, isEarlier) {
		return model.Errorf(model.CodeForbidden, "an earlier put of this producer to %s had a topic that the token may not put", r.queue)
	}
	var m wire.Message
	for rest := put.Batch; len(rest) > 0; {
		var ok bool
		rest, ok = m.Decode(rest)
		if !ok {
			return model.Errorf(model.CodeInvalid, "a put to %s is malformed", r.queue)
		}
		if refusal := model.RefuseTopic(r.putTopics, r.queue, m.Topic); refusal != nil {
			latest := r.refusedPuts[max(len(r.refusedPuts)+1-maxRefusedPuts, 0):]
			r.refusedPuts = append(latest, refusedPut{put.Producer, put.Seq})
			return refusal
		}
	}
	return nil
}
