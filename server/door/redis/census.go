package redis

import (
	"context"

	"github.com/ramify-mq/ramify/internal/wire"
)

// maxQuestions of one connection may be on their way to the primary. Its next command waits.
const maxQuestions = 16

// question is a PUBSUB that the primary has yet to answer. The commands behind it need not wait for that.
type question struct {
	// size is the most that its reply can take.
	size int
	// done is closed when reply or outage is set.
	done   chan struct{}
	reply  reply
	outage error
}

// asker makes a reply from what the primary says. It may run in another goroutine than the connection's reader.
type asker func(context.Context, censusFunc) (reply, error)

// censusFunc asks the primary about the subscribers at all doors.
type censusFunc func(ctx context.Context, method string, query wire.CensusQuery) (wire.Census, error)

// censusFunc returns the way to ask with the connection's token, which must have the right to subscribe.
func (c *conn) censusFunc() (censusFunc, error) {
	if err := c.needDispatcher(); err != nil {
		return nil, err
	}
	token, multiplexer := c.token, c.dispatcher.multiplexer
	return func(ctx context.Context, method string, query wire.CensusQuery) (wire.Census, error) {
		return token.Census(ctx, multiplexer, method, query)
	}, nil
}

// ask starts a question whose reply has at most that size.
func (c *conn) ask(size int, ask asker) piece {
	take, err := c.censusFunc()
	if err != nil {
		return piece{bytes: c.refuse(err)}
	}
	if c.questionSlots == nil {
		c.questionSlots = make(chan struct{}, maxQuestions)
	}
	c.questionSlots <- struct{}{}
	q := &question{size: size, done: make(chan struct{})}
	c.questions.Go(func() {
		q.reply, q.outage = c.consult(take, ask)
		close(q.done)
		<-c.questionSlots
	})
	return piece{question: q}
}

// consult returns the reply to a question, or the outage that leaves it without one.
func (c *conn) consult(take censusFunc, ask asker) (_ reply, outage error) {
	ctx, cancel := context.WithTimeout(c.life, brokerPatience)
	defer cancel()
	answer, err := ask(ctx, take)
	switch {
	case err == nil:
		return answer, nil
	case isOutage(err):
		return nil, err
	}
	return failureOf(err), nil
}

// list is PUBSUB CHANNELS. Unlike other questions it holds up the commands behind it, since the size of its reply has no useful bound.
func (k kind) list(c *conn, args [][]byte) reply {
	if refusal := checkNames(args); refusal != nil {
		return refusal
	}
	take, err := c.censusFunc()
	if err != nil {
		return c.refuse(err)
	}
	answer, outage := c.consult(take, func(ctx context.Context, take censusFunc) (reply, error) {
		census, err := take(ctx, wire.MethodListSubjects, k.query(texts(args)))
		list := reply{}.array(len(census.Names))
		for _, name := range census.Names {
			list = list.text(name)
		}
		return list, err
	})
	if outage != nil {
		return c.refuse(outage)
	}
	return answer
}

func (k kind) countSubscribers(c *conn, args [][]byte) piece {
	if refusal := checkNames(args); refusal != nil {
		return piece{bytes: refusal}
	}
	const framing = len("$1024\r\n\r\n:2147483647\r\n")
	names := texts(args)
	size := framing
	for _, name := range names {
		size += len(name) + framing
	}
	return c.ask(size, func(ctx context.Context, take censusFunc) (reply, error) {
		list := reply{}.array(2 * len(names))
		for rest := names; len(rest) > 0; {
			some := rest[:fitOneQuery(rest)]
			census, err := take(ctx, wire.MethodCountSubscribers, k.query(some))
			if err != nil {
				return nil, err
			}
			if len(census.Subscribers) != len(some) {
				return nil, wire.ErrMalformed
			}
			for i, name := range some {
				list = list.text(name).number(census.Subscribers[i])
			}
			rest = rest[len(some):]
		}
		return list, nil
	})
}

func (c *conn) countPatterns([][]byte) piece {
	return c.ask(len(":2147483647\r\n"), func(ctx context.Context, take censusFunc) (reply, error) {
		census, err := take(ctx, wire.MethodCountSubscribers, pattern.query(nil))
		return reply{}.number(census.Subjects), err
	})
}

func (k kind) query(names []string) wire.CensusQuery {
	return wire.CensusQuery{Kind: wire.SubjectKind(k), Names: names}
}

// fitOneQuery is how many of the first names one query takes.
func fitOneQuery(names []string) int {
	size := 0
	for i, name := range names {
		size += len(name) + wire.CensusNameCost
		if size > wire.MaxCensusQueryBytes {
			return i
		}
	}
	return len(names)
}

func texts(args [][]byte) []string {
	all := make([]string, len(args))
	for i, arg := range args {
		all[i] = string(arg)
	}
	return all
}
