package admin

import (
	"context"
	"encoding/json"
	"slices"
	"sync"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/rpc"
	"github.com/ramify-mq/ramify/internal/topic"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/primary"
	"github.com/ramify-mq/ramify/routing/filter"
	"github.com/ramify-mq/ramify/server/loop"
	"github.com/ramify-mq/ramify/server/runner"
)

// subscriberService counts and lists the subscribers of broadcast queues.
type subscriberService struct {
	*base
	// listing is held while a list of subjects is made.
	listing sync.Mutex
}

// passOn checks the caller's right to subscribe, and gives the query to the queue's primary as that method.
func (s *subscriberService) passOn(method string) rpc.Method {
	return rpc.Method{Run: func(ctx context.Context, origin rpc.Origin, body json.RawMessage) (json.RawMessage, error) {
		query, err := rpc.ReadRecord[wire.CensusQuery](body)
		if err != nil {
			return nil, err
		}
		granted, refusal := origin.GetTopics(query.Queue, "")
		if refusal != nil {
			return nil, refusal
		}
		answer, err := s.Calls.PrimaryOfNamed(query.Partition)(ctx, wire.Call{Method: method, Body: body})
		if err != nil || granted.IsAll() {
			return answer, err
		}
		return onlyGranted(answer, query, granted)
	}}
}

// onlyGranted takes out of a census all that it says of subjects other than the granted topics.
func onlyGranted(answer []byte, query wire.CensusQuery, granted topic.Set) ([]byte, error) {
	var census wire.Census
	decoder := wire.NewDecoder(answer)
	wire.DecodeRecord(decoder, &census)
	hidden := func(name string) bool { return query.Kind != wire.ChannelSubject || !granted.Match([]byte(name)) }
	census.Names = slices.DeleteFunc(census.Names, hidden)
	for i := range min(len(census.Subscribers), len(query.Names)) {
		if hidden(query.Names[i]) {
			census.Subscribers[i] = 0
		}
	}
	return wire.RecordBytes(&census), decoder.Err()
}

// readCensus reads only when a majority has shown that this is still the primary: a deposed one misses the latest subscribers.
func (s *subscriberService) readCensus(ctx context.Context, query wire.CensusQuery, read func(*primary.Partition, wire.CensusQuery) wire.Census) (wire.Census, error) {
	if query.Kind >= wire.SubjectKinds {
		return wire.Census{}, model.Errorf(model.CodeVersion, "node %s does not know this kind of subscription: it is older than its client", s.proc.Self.Name)
	}
	var census wire.Census
	err := s.Loops.InPrimary(ctx, query.Partition, func(p *loop.Partition, done func(error)) {
		p.Member().WhenStillLeading(func(still bool) {
			if still {
				census = read(p.Primary(), query)
			}
			runner.AsPrimary(done)(still)
		})
	})
	if err != nil {
		return wire.Census{}, err
	}
	return census, nil
}

func (s *subscriberService) countHere(ctx context.Context, query wire.CensusQuery) (wire.Census, error) {
	return s.readCensus(ctx, query, (*primary.Partition).CountSubscribers)
}

// listSubjectsHere matches the names beside the loop. It makes one list at a time, which bounds the memory and the cores that lists take.
func (s *subscriberService) listSubjectsHere(ctx context.Context, query wire.CensusQuery) (wire.Census, error) {
	var glob string
	if len(query.Names) > 0 {
		glob = wire.Subject{Kind: wire.PatternSubject, Name: query.Names[0]}.Filter()
	}
	wanted, err := filter.Compile("", glob)
	if err != nil {
		return wire.Census{}, err
	}
	s.listing.Lock()
	defer s.listing.Unlock()
	if ctx.Err() != nil {
		return wire.Census{}, ctx.Err()
	}
	census, err := s.readCensus(ctx, query, (*primary.Partition).ListSubjects)
	if err != nil {
		return wire.Census{}, err
	}
	census.Names, err = namesMatching(ctx, census.Names, wanted)
	return census, err
}

func namesMatching(ctx context.Context, names []string, wanted *filter.Filter) (found []string, err error) {
	var m wire.Message
	size := 0
	for _, name := range names {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		m.Topic = append(m.Topic[:0], name...)
		if !wanted.Match(&m) {
			continue
		}
		size += len(name) + wire.CensusNameCost
		if size > wire.MaxCensusListBytes {
			return nil, model.Errorf(model.CodeLimit, "a list of channels is limited to %d MiB: give a pattern that matches fewer", wire.MaxCensusListBytes>>20)
		}
		found = append(found, name)
	}
	slices.Sort(found)
	return found, nil
}
