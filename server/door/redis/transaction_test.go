package redis_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/server/door/redis"
)

const ok, queued = "+OK\r\n", "+QUEUED\r\n"

func transactions(t *testing.T, s site) {
	addr := openDoor(t, s.proxy, nil)
	listener, p := signIn(t, addr, s.Token).join("subscribe", "multi", 1).join("ssubscribe", "multi", 1), signIn(t, addr, s.Token)
	begin := func() *peer { return p.raw("MULTI\r\nPUBLISH multi never\r\n").expect(ok + queued) }

	begin().send("DISCARD").expect(ok).send("EXEC").refused("EXEC without MULTI").send("DISCARD").refused("DISCARD without MULTI")
	for _, bad := range [][]string{{"SET", "k", "v"}, {"PUBLISH", "multi"}, {"SUBSCRIBE", "multi"}, {"PUBLISH", strings.Repeat("n", 1025), "x"}} {
		begin().send(bad...).refused("ERR").send("PUBLISH", "multi", "never").expect(queued).send("EXEC").refused("EXECABORT")
	}
	begin().send("PUBLISH", "multi", strings.Repeat("x", 16<<20+1)).expect(queued).send("EXEC").refused("EXECABORT")
	begin().send("RESET").expect("+RESET\r\n").send("AUTH", s.Token).expect(ok)
	begin().send("QUIT").expect(ok).closed()

	p = signIn(t, addr, s.Token).raw("MULTI\r\nPUBLISH multi 1\r\nMULTI\r\n").expect(ok + queued).refused("nested")
	p.raw("SELECT 99\r\nPUBSUB NUMSUB multi\r\nSPUBLISH multi 2\r\nEXEC\r\n").expect(strings.Repeat(queued, 3) + "*4\r\n:1\r\n")
	p.refused("out of range").expect(counts("multi", 1) + ":1\r\n")
	listener.expect(array("message", "multi", "1") + array("smessage", "multi", "2"))
}

func transactionsAreNotInterleaved(t *testing.T, s site) {
	const rounds, size = 10, 300
	heard := s.Listen(s.Dial(), redis.Queue, client.ListenOptions{Topic: "together"})
	for i := range 2 {
		p := signIn(t, openDoor(t, s.proxy, nil), s.Token)
		publish := array("PUBLISH", "together", fmt.Sprint(i, strings.Repeat(" ", 500)))
		go p.raw(strings.Repeat("MULTI\r\n"+strings.Repeat(publish, size)+"EXEC\r\n", rounds))
	}
	for range 2 * rounds {
		first := s.Next(heard).Body[0]
		for n := 1; n < size; n++ {
			if s.Next(heard).Body[0] != first {
				t.Fatalf("another connection's message came after %d of a transaction", n)
			}
		}
	}
}

func transactionLimits(t *testing.T, s site) {
	memory := budget.New(64 << 20)
	door := serveWithin(t, s.proxy, memory, func(l *redis.Limits) { l.CommandBytes, l.Patience = 1<<20, 2*time.Second })
	large := array("PUBLISH", "limited", strings.Repeat("x", 400<<10))
	p := signIn(t, door.Addr(), s.Token).raw("MULTI\r\n" + large + large).expect(ok + queued + queued)
	if held := memory.Used(budget.DoorsIn); held < 800<<10 {
		t.Errorf("%d bytes are charged for 800 KiB", held)
	}
	p.raw(large).refused("limited to 131072 commands and 1 MiB")
	s.Await("an aborted transaction holds nothing", func() bool { return memory.Used(budget.DoorsIn) == 0 })
	p.send("EXEC").refused("EXECABORT")

	small := signIn(t, door.Addr(), s.Token).raw("MULTI\r\nPING\r\n").expect(ok + queued)
	p.raw("MULTI\r\n" + array("ECHO", strings.Repeat("x", 20<<10))).expect(ok + queued).refused("transaction was not finished").closed()
	small.send("EXEC").expect("*1\r\n+PONG\r\n")
	s.Await("its memory is given back", func() bool { return memory.Total() == 0 })
}
