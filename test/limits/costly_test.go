//go:build unix

package limits

import (
	"strings"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

// The costliest filters that the limits allow meet the messages that are worst for them. What is measured is the node's
// processor time, which does not depend on how busy the machine is, against a bound that only a wrong algorithm passes.
func TestCostlyFiltersAreBounded(t *testing.T) {
	onlyIfLarge(t)
	const messages, eachAtMost = 20, 50 * time.Millisecond
	long := client.Message{Props: client.Props{"s": text(64*kib - 16)}}
	many := client.Message{Props: client.Props{}}
	for _, name := range names(255) {
		many.Props[name] = 1
	}
	dots := client.Message{Topic: strings.Repeat(".", kib)}
	s := start(t, 128)
	for _, c := range []struct {
		name, topic, filter string
		message             client.Message
	}{
		{"stars", "", `s like "` + strings.Repeat("*x", 2000) + `*y*"`, long},
		{"one long piece", "", `s like "*` + strings.Repeat("?", 4000) + `y*"`, long},
		{"classes", "", `s like "*` + strings.Repeat("[wx]", 1000) + `y*"`, long},
		{"many globs", "", strings.Repeat(`s like"*??y*"||`, 270) + "false", long},
		{"many comparisons", "", strings.Repeat(`s<s||`, 800) + "false", long},
		{"many look-ups", "", strings.Repeat("z+", 2000) + "z>0", many},
		{"many #", strings.Repeat("#.*.", 255) + "y", "", dots},
		{"many # that match", strings.Repeat("#..", 340) + "#", "false", dots},
		{"one # before many words", "#." + strings.Repeat("*.", 510) + "y", "", dots},
	} {
		t.Run(c.name, func(t *testing.T) {
			s, queue := s.in(t), "broadcast/"+newName()
			defer Must(s.client.Listen(s.ctx, queue, client.ListenOptions{Topic: c.topic, Filter: c.filter}))(t).Close()
			before := Must(s.Nodes[0].Usage())(t).CPU
			for range messages {
				s.check(s.putByGo(queue, c.message))
			}
			each := (Must(s.Nodes[0].Usage())(t).CPU - before) / messages
			t.Logf("a message took %v", each)
			if each > eachAtMost {
				t.Error("that is too long")
			}
		})
	}
}
