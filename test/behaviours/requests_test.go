//go:build unix

package behaviours

import (
	"slices"
	"testing"
)

func (d received) reply(body string) {
	d.actor.Helper()
	d.do(command{Op: "reply", Message: text(body)})
}

func TestEveryLanguageAnswersTheRequestsOfAny(t *testing.T) {
	t.Parallel()
	s := startSite(t, 1)
	var actors []*actor
	var workers, subscribers []*receiver
	var names []string
	for _, l := range languages {
		a := s.connect(l)
		a.send(command{Op: "request", Queue: "broadcast/nobody"}).end("no_subscribers")
		actors, names = append(actors, a), append(names, l.name)
		workers = append(workers, a.consume("priority/"+l.name, command{}))
		subscribers = append(subscribers, a.listen("broadcast/all", command{}))
	}
	for _, requester := range actors {
		// All are open at once, and are answered in the opposite order.
		var requests []*call
		for _, name := range names {
			requests = append(requests, requester.send(command{Op: "request", Queue: "priority/" + name, Message: text(requester.name)}))
		}
		for i, worker := range slices.Backward(workers) {
			d := worker.expect(requester.name, 1)
			d.reply(names[i])
			d.ack()
			s.same("the reply to "+requester.name, string(requests[i].succeed().Message.Body), names[i])
		}

		replies := requester.send(command{Op: "replies", Queue: "broadcast/all", Message: text(requester.name)})
		for i, subscriber := range subscribers {
			subscriber.expect(requester.name, 0).reply(names[i])
			s.same("a reply to the broadcast of "+requester.name, string(replies.succeed().Message.Body), names[i])
		}
		s.same("what follows the last subscriber's reply", replies.succeed().Message, (*message)(nil))
	}
}

func TestARequestThatIsAnsweredAgainYieldsItsReplyOnce(t *testing.T) {
	inEachLanguage(t, func(s *scene) {
		queue := s.queue("priority")
		a := s.connect(s.language)
		// The first reply is Go's, so all languages must mark theirs alike.
		earlier := s.connect(golang).consume(queue, command{Priority: 10})
		later := a.consume(queue, command{})
		replies := a.send(command{Op: "replies", Queue: queue, Message: text("question")})
		earlier.expect("question", 1).reply("first")
		earlier.do(command{Op: "close"})
		d := later.expect("question", 1)
		d.reply("first again")
		d.reply("second")
		for _, want := range []string{"first", "second"} {
			s.same("the next reply", string(replies.succeed().Message.Body), want)
		}
	})
}

func TestARequestWhoseIDTheQueueKnowsIsRefused(t *testing.T) {
	inEachLanguage(t, func(s *scene) {
		queue, once := s.queue("priority"), message{ID: "once"}
		a := s.connect(s.language)
		a.open(command{Op: "put", Queue: queue, Messages: []message{once}})
		a.send(command{Op: "request", Queue: queue, Message: once}).end("conflict")
	})
}

func aRequestIsAnswered(s *scene) {
	queue := s.queue("priority")
	a := s.connect(s.language)
	worker := a.consume(queue, command{})
	s.throughFaults(queue, func(strike func(...func())) {
		before := a.send(command{Op: "request", Queue: queue, Message: text("before")})
		taken := worker.expect("before", 1)
		strike()
		after := a.send(command{Op: "request", Queue: queue, Message: text("after")})
		taken.reply("re: before")
		taken.tryAck()
		s.await("both requests are answered", func() bool {
			worker.drain(queue, func(d received) { d.reply("re: " + string(d.Body)) })
			return before.answered() && after.answered()
		})
		s.same("the reply", string(before.succeed().Message.Body), "re: before")
		s.same("the reply", string(after.succeed().Message.Body), "re: after")
	})
}
