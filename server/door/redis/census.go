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
	// done is closed when reply or err is set.
	done  chan struct{}
	reply reply
	err   error
}

// censusFunc asks the primary about the subscribers at all doors.
type censusFunc func(method string, query wire.CensusQuery) (wire.Census, error)

// ask starts a question, for which the token must have the right to subscribe. answer runs in a goroutine of its own,
// and makes a reply of at most that size from what the primary says.
func (c *conn) ask(size int, answer func(censusFunc) (reply, error)) piece {
	if err := c.needDispatcher(); err != nil {
		return piece{bytes: c.refuse(err)}
	}
	if c.uncounted != nil {
		return piece{bytes: failureOf(c.uncounted)}
	}
	if c.questionSlots == nil {
		c.questionSlots = make(chan struct{}, maxQuestions)
	}
	c.questionSlots <- struct{}{}
	q := &question{size: size, done: make(chan struct{})}
	token, multiplexer := c.token, c.dispatcher.multiplexer.Load()
	c.questions.Go(func() {
		ctx, cancel := context.WithTimeout(c.life, brokerPatience)
		defer cancel()
		q.reply, q.err = answer(func(method string, query wire.CensusQuery) (wire.Census, error) {
			return token.Census(ctx, multiplexer, method, query)
		})
		close(q.done)
		<-c.questionSlots
	})
	return piece{question: q}
}

// list is PUBSUB CHANNELS. Unlike other questions it holds up the commands behind it, since the size of its reply has no useful bound.
func (k kind) list(c *conn, args [][]byte) reply {
	p := c.ask(0, func(take censusFunc) (reply, error) {
		census, err := take(wire.MethodListSubjects, k.query(texts(args)))
		list := reply{}.array(len(census.Names))
		for _, name := range census.Names {
			list = list.text(name)
		}
		return list, err
	})
	if p.question == nil {
		return p.bytes
	}
	<-p.question.done
	if p.question.err != nil {
		return c.refuse(p.question.err)
	}
	return p.question.reply
}

func (k kind) countSubscribers(c *conn, args [][]byte) piece {
	const framing = len("$1024\r\n\r\n:2147483647\r\n")
	names := texts(args)
	size := framing
	for _, name := range names {
		size += len(name) + framing
	}
	return c.ask(size, func(take censusFunc) (reply, error) {
		list := reply{}.array(2 * len(names))
		for rest := names; len(rest) > 0; {
			some := rest[:fitOneQuery(rest)]
			census, err := take(wire.MethodCountSubscribers, k.query(some))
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
	return c.ask(len(":2147483647\r\n"), func(take censusFunc) (reply, error) {
		census, err := take(wire.MethodCountSubscribers, pattern.query(nil))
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
