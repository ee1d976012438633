package doctor

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
)

func TestEachAilmentIsFoundAndHasARemedy(t *testing.T) {
	well := client.NodeCheckup{SocketBuffer: 8 << 20, SyncTime: time.Millisecond, ClockAhead: 3 * time.Second, ClockDoubt: 2500 * time.Millisecond}
	with := func(edit func(*client.NodeCheckup)) []Finding {
		node := well
		edit(&node)
		return judgeNode(node)
	}
	for _, c := range []struct {
		findings []Finding
		want     []string
	}{
		{judgeNode(well), nil},
		{with(func(n *client.NodeCheckup) { n.SocketBuffer = 212992 }), []string{"socket buffers warning"}},
		{with(func(n *client.NodeCheckup) { n.ClockAhead = -time.Minute }), []string{"clock warning"}},
		{with(func(n *client.NodeCheckup) { n.SyncTime = 40 * time.Millisecond }), []string{"disk sync warning"}},
		{with(func(n *client.NodeCheckup) { n.DiskError = "it hangs" }), []string{"disk sync failure"}},
		{with(func(n *client.NodeCheckup) { n.Error = "no answer" }), []string{"link failure"}},
		{[]Finding{reachability("quic://a:1", 0, errors.New("silence"), true)}, []string{"UDP warning"}},
		{[]Finding{reachability("tls://a:1", 0, errors.New("silence"), false)}, []string{"TCP failure"}},
	} {
		var got []string
		for _, f := range c.findings {
			if f.Result != Good && f.Remedy != "" {
				got = append(got, f.Check+" "+string(f.Result))
			}
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("got %+v, want %v", c.findings, c.want)
		}
	}
}
