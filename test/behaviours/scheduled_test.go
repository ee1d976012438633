//go:build unix

package behaviours

import (
	"testing"
	"time"
)

func TestAScheduledMessageComesOnceAndNeverEarly(t *testing.T) {
	inEachLanguage(t, func(s *scene) {
		const wait = 1500 * time.Millisecond
		a, queue := s.connect(s.language), s.queue("priority")
		consumer := a.consume(queue, command{})
		start := time.Now()
		dated, delayed, distant, tooFar := text("dated"), text("delayed"), text("distant"), text("too far")
		dated.NotBefore = start.Add(wait).UnixMilli()
		delayed.Delay = wait.Milliseconds()
		distant.Delay = (300 * 24 * time.Hour).Milliseconds()
		tooFar.NotBefore = start.AddDate(2, 0, 0).UnixMilli()
		outcomes := a.send(command{Op: "put", Queue: queue, Messages: []message{distant, dated, tooFar, delayed}}).succeed().Outcomes
		s.same("the codes of the puts", []string{outcomes[0].Code, outcomes[1].Code, outcomes[2].Code, outcomes[3].Code}, []string{"", "", "invalid", ""})

		due := map[string]int64{}
		for range 2 {
			d := consumer.next()
			if now := time.Now().UnixMilli(); now < d.NotBefore || d.NotBefore < dated.NotBefore {
				s.Fatalf("%q came at %d and says that it was due at %d, but nothing was due before %d", d.Body, now, d.NotBefore, dated.NotBefore)
			}
			s.same("the attempt", d.Attempt, 1)
			due[string(d.Body)] = d.NotBefore
			d.ack()
		}
		s.same("when the dated message was due", due["dated"], dated.NotBefore)
		s.same("whether the delayed message came", due["delayed"] != 0, true)

		s.store(queue, text("plain"))
		s.same("when a plain message was due", consumer.expect("plain", 1).NotBefore, int64(0))
		refused := a.send(command{Op: "put", Queue: s.queue("stream"), Messages: []message{delayed}}).succeed().Outcomes
		s.same("the code in a stream", refused[0].Code, "invalid")
	})
}
