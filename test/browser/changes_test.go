package browser

import (
	"fmt"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/test/support/testcluster"
)

func (p *page) tick(offsets ...int) {
	p.T.Helper()
	for _, offset := range offsets {
		p.click(fmt.Sprintf(`[aria-label="Tick offset %d"]`, offset))
	}
}

// confirm presses a change's button, and then that of its dialog.
func (p *page) confirm(button, question, news string) {
	p.T.Helper()
	p.click(button)
	p.see("dialog", question)
	p.click("dialog button:last-child")
	p.see("#notice", news)
}

func changesWhatIsTicked(t *testing.T, p *page) {
	const queue = "fanout/ticked"
	p.put(queue, numbered(0, 6)...)
	p.reject(queue, "audit", 5, "no")
	p.reject(queue, "billing", 5, "no")
	expect := func(want string) {
		t.Helper()
		apps := p.Info(queue).Apps
		if got := fmt.Sprintf("audit %d+%d, billing %d+%d", apps[0].Lag, apps[0].Dead, apps[1].Lag, apps[1].Dead); got != want {
			t.Fatalf("unsettled and dead are %s, want %s", got, want)
		}
	}
	p.visitQueue(queue, "dead")
	p.click(`.choices [data-key="billing"]`)
	p.seeInOrder(".choices [aria-current]", "billing5")
	p.tick(1, 2, 3, 2)
	p.confirm("#redrive", "only offsets 1, 3 of app billing", "2 dead letters were redriven")
	p.seeOffsets(0, 2, 4)
	p.seeSoMany(0, ":checked")
	expect("audit 1+5, billing 3+3")

	// Somebody else takes one of them while the question is open.
	p.tick(0, 2)
	p.click("#purge")
	p.see("dialog", "Purge 2 dead letters?")
	testcluster.Must(p.Admin.RedriveSelected(p.Ctx, queue, client.Selection{App: "billing", Offsets: []uint64{0}}))(t)
	p.click("dialog .danger")
	p.see("#notice", "1 of 2 dead letters was purged")
	p.seeOffsets(4)
	expect("audit 1+5, billing 4+1")

	p.click(`.tabs [data-key="messages"]`)
	p.seeSoMany(6, ".message")
	p.tick(5)
	p.confirm("#purge", "only offset 5 of every app", "1 message was purged")
	expect("audit 0+5, billing 3+1")

	// The answer to a question about one queue is not one about its successor.
	p.tick(0)
	p.click("#purge")
	p.see("dialog", "Purge 1 message?")
	p.Check(p.Admin.RemoveQueue(p.Ctx, queue))
	p.put(queue, numbered(100, 101)...)
	p.click("dialog .danger")
	p.see("#notice", "Nothing was changed")
	p.seeInOrder(".message .start", "100")
}

func showsWhatIsScheduled(t *testing.T, p *page) {
	const queue = "reminders"
	due := time.Now().Add(72 * time.Hour)
	p.put(queue, client.Message{Body: []byte("now")}, client.Message{Body: []byte("later"), NotBefore: due},
		client.Message{Body: []byte("soon"), Delay: time.Hour}, client.Message{Body: []byte("never"), Delay: time.Hour})
	p.visitQueue(queue, "messages")
	p.seeInOrder(`.choices [data-key="default"] small`, "4")
	p.click("#purge")
	p.see("dialog", "(4 at present, of which 3 scheduled)")
	p.click("dialog button")
	p.click(`.tabs [data-key="scheduled"]`)
	p.seeOffsets(1, 2, 3)
	p.see(`.message[data-key="1"] summary`, "due "+due.Format(time.DateTime))
	p.seeSoMany(2, ".actions button:disabled")

	p.tick(3)
	p.confirm("#purge", "Purge 1 message?", "1 message was purged")
	p.seeOffsets(1, 2)
	p.click(`[aria-label="Tick all on this page"]`)
	p.confirm("#retry", "Retry 2 messages?", "2 messages were made due now")
	p.see("main", "Nothing is scheduled")
	if app := p.Info(queue).Apps[0]; app.Lag != 3 || app.Scheduled != 0 {
		t.Errorf("after the retry the app is %+v", app)
	}
}
