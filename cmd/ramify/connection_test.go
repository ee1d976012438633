package main

import (
	"testing"

	"github.com/ramify-mq/ramify/internal/ports"
)

func TestWithoutAServerACommandSaysWhatToDo(t *testing.T) {
	u, node := withNode(t)
	stranger := newUser(t)
	stranger.start("put", "jobs", "x").exits(exitUnreachable, "no server has been started here", "ramify serve", "--token")
	stranger.start("get", "jobs", "--server", node.addr()).exits(exitRefused, "token is missing")
	node.freeze()
	for _, args := range [][]string{{"put", "jobs", "x"}, {"get", "jobs"}, {"status"}} {
		u.start(append(args, "--timeout", "100ms")...).exits(exitUnreachable, node.addr(), "ramify serve")
	}
}

func TestATokenComesFromAFlagTheEnvironmentOrAFile(t *testing.T) {
	u, node := withNode(t)
	token := u.run("invite", "client", "--expires", "1h")
	other := newUser(t)
	other.run("put", "jobs", "1", "--token", token)
	other.with("RAMIFY_TOKEN="+token).run("put", "jobs", "2")
	other.with("RAMIFY_TOKEN=@"+other.writeFile("saved on windows", "\ufeff"+token+"\r\n")).run("put", "jobs", "3")
	other.with("RAMIFY_TOKEN=overruled").run("--token", "@"+u.adminTokenPath(), "put", "jobs", "4")

	u.with("RAMIFY_SERVER=unix://absent.sock, tls://"+node.addr()).run("put", "jobs", "5")
	lost := u.with("RAMIFY_SERVER=unix://absent.sock")
	lost.start("put", "jobs", "never", "--timeout", "50ms").exits(exitUnreachable, "absent.sock")
	lost.run("put", "jobs", "6", "--server", "quic://"+node.addr())
	u.same(u.run("get", "jobs", "-n", "6"), numberLines(1, 7))
}

func TestABadTokenIsRefusedWithItsCause(t *testing.T) {
	u, node := withNode(t)
	u.start("put", "jobs", "x", "--token", "nonsense").exits(exitRefused, "malformed")
	u.start("queue", "ls", "--token", u.run("invite", "client")).exits(exitRefused, "admin")

	foreigner := newUser(t)
	foreigner.serve("serve", "--listen", ports.For(t))
	foreigner.start("put", "jobs", "x", "--server", node.addr()).exits(exitRefused, "another cluster")

	brief := u.run("invite", "admin", "--expires", "1ms")
	u.await("the token to expire", func() bool {
		p := u.start("status", "--token", brief)
		<-p.ended
		return !p.cmd.ProcessState.Success()
	})
	u.start("status", "--token", brief).exits(exitRefused, "expired")
}
