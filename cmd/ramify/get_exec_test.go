package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestACommandThatAlwaysFailsOnOneMessageLeavesThatOneDeadUntilARedrive(t *testing.T) {
	u, _ := withNode(t)
	u.run("domain", "apply", "quick", "--mode", "priority", "--retry-delay", "1ms")
	u.feed(numberLines(0, 10), "put", "quick/jobs").exits(0)
	const command = `read n; if [ "$n" = 5 ]; then echo "cannot do $n on attempt $RAMIFY_ATTEMPT" >&2; exit 3; fi; echo "$n"`
	get := u.start("get", "quick/jobs", "--exec", command, "-n", "14").exits(0, "message 5 failed on attempt 1")
	u.same(get.stdout.String(), numberLines(0, 5)+numberLines(6, 10))
	if app := u.info("quick/jobs").Apps[0]; app.Dead != 1 || app.Lag != 0 {
		t.Fatalf("the app is %+v", app)
	}
	u.contains(u.run("get", "quick/jobs", "--dead", "--json", "--no-ack", "-n", "1"), `exit status 3: cannot do 5 on attempt 5","body":"5"}`)

	u.run("queue", "redrive", "quick/jobs", "--yes")
	u.same(withoutTimes(u.run("get", "quick/jobs", "--json", "-n", "1")), `{"offset":5,"attempt":1,"body":"5"}`+"\n")
}

func TestExit65RejectsWithTheEndOfStandardError(t *testing.T) {
	u, _ := withNode(t)
	u.feed("loud\nquiet\n", "put", "jobs").exits(0)
	u.start("get", "jobs", "-n", "2", "--exec", `if [ "$(cat)" = loud ]; then yes é | head -n 5000 >&2; echo no such user >&2; fi; exit 65`).exits(0)
	dead := strings.Split(u.run("get", "jobs", "--dead", "--json", "-n", "2"), "\n")
	u.contains(dead[0], `"reason":"é\n`, `é\nno such user","body":"loud"`)
	u.contains(dead[1], `"reason":"exit status 65","body":"quiet"`)
	if app := u.info("jobs").Apps[0]; app.Dead != 0 {
		t.Errorf("get --dead has left %d dead letters", app.Dead)
	}
	u.start("get", "broadcast/news", "--dead").exits(exitRefused, "no dead letters")
}

func TestAMessageReachesACommandOnlyAsData(t *testing.T) {
	u, _ := withNode(t)
	u.run("domain", "apply", "one", "--mode", "fanout", "--exclusive")
	u.run("put", "one/jobs", "--json", `{"topic":"$(touch pwned)","key":"nul\u0000","id":"7","body":"$(touch pwned)","props":{"TOKEN":"stolen",`+
		`"n":5,"f":2500000.5,"empty":"","raw":{"base64":"AP8="},"nul":"\u0000","a=b":1,"x.y":true}}`)
	token := "RAMIFY_TOKEN=@" + u.adminTokenPath()
	printed := u.with(token, "RAMIFY_KEY=outer", "RAMIFY_PROP_outer=1").run("get", "one/jobs", "--app", "mail", "-n", "1", "--exec",
		`env | grep ^RAMIFY_ | grep -v -e _TEST_ -e '_TIME=2.*Z$' -e '_EPOCH=[1-9]' -e _TRAIL= | LC_ALL=C sort; echo "${RAMIFY_EPOCH:+epoch} ${RAMIFY_TIME:+time} ${RAMIFY_TRAIL:+trail}"; cat`)
	u.same(printed, `RAMIFY_APP=mail
RAMIFY_ATTEMPT=1
RAMIFY_ID=7
RAMIFY_OFFSET=0
RAMIFY_PROPS={"TOKEN":"stolen","a=b":1,"empty":"","f":2500000.5,"n":5,"nul":"\u0000","raw":{"base64":"AP8="},"x.y":true}
RAMIFY_PROP_TOKEN=stolen
RAMIFY_PROP_empty=
RAMIFY_PROP_f=2500000.5
RAMIFY_PROP_n=5
RAMIFY_PROP_raw=AP8=
RAMIFY_QUEUE=one/jobs
`+token+`
RAMIFY_TOPIC=$(touch pwned)
epoch time trail
$(touch pwned)`)
	if _, err := os.Stat(filepath.Join(u.home, "pwned")); err == nil {
		t.Error("the message was run")
	}
}

func TestACommandRunsWhateverTheSizeOfItsMessageAndWhetherOrNotItReadsIt(t *testing.T) {
	u, _ := withNode(t)
	u.feed(fmt.Sprintf(`{"props":{"wide":"%s"},"body":"%s"}`, strings.Repeat(`\u0001`, 60_000), strings.Repeat("x", 1<<20)), "put", "jobs", "--json").exits(0)
	get := u.start("get", "jobs", "-n", "1", "--exec", `echo ${#RAMIFY_PROP_wide} ${RAMIFY_PROPS-none}`)
	u.same(get.exits(0, "does not get RAMIFY_PROPS").stdout.String(), "60000 none\n")
	if lag := u.info("jobs").Apps[0].Lag; lag != 0 {
		t.Errorf("the lag is %d", lag)
	}
}

func TestASlowCommandHoldsOneMessageAndASignalStopsItAtNoCost(t *testing.T) {
	u, _ := withNode(t)
	u.feed(numberLines(0, 10), "put", "jobs").exits(0)
	// The pipe ends only when the command's own child has.
	output, writer := u.pipe()
	slow := u.startWith(nil, writer, "get", "jobs", "--idle", "500ms", "--exec", `sleep 600 & echo started >&2; wait`)
	writer.Close()
	slow.awaitText(&slow.stderr, "started")
	u.same(u.run("get", "jobs", "-n", "9"), numberLines(1, 10))

	slow.signal(syscall.SIGINT).exits(0)
	u.check(output.SetReadDeadline(time.Now().Add(testPatience)))
	_, err := io.ReadAll(output)
	u.check(err)
	u.contains(u.run("get", "jobs", "-n", "1", "--json"), `"attempt":1,"body":"0"`)
}

func TestACommandThatFinishesAfterASignalIsAcked(t *testing.T) {
	u, _ := withNode(t)
	u.feed(numberLines(0, 2), "put", "jobs").exits(0)
	get := u.start("get", "jobs", "--exec", `trap 'exit 0' TERM; echo started; while :; do sleep 0.01; done`)
	get.awaitText(&get.stdout, "started").signal(syscall.SIGTERM).exits(0)
	u.contains(u.run("get", "jobs", "-n", "1", "--json"), `"attempt":1,"body":"1"`)
}

func TestTheAckTimeoutStopsACommandAndCostsAnAttempt(t *testing.T) {
	u, _ := withNode(t)
	u.run("domain", "apply", "quick", "--mode", "priority", "--retry-delay", "1ms", "--ack-timeout", "1s")
	u.run("put", "quick/jobs", "x")
	get := u.start("get", "quick/jobs", "-n", "2", "--exec", `[ $RAMIFY_ATTEMPT = 2 ] || sleep 600; echo $RAMIFY_ATTEMPT`)
	u.same(get.exits(0, "message 0 was taken away").stdout.String(), "2\n")
}

func TestAClosedPipeEndsTheCommandsAtNoCost(t *testing.T) {
	u, _ := withNode(t)
	u.feed(numberLines(0, 5), "put", "jobs").exits(0)
	reader, writer := u.pipe()
	reader.Close()
	u.startWith(nil, writer, "get", "jobs", "--exec", "cat").exits(0)
	u.same(u.run("get", "jobs", "-n", "5", "--exec", `echo $RAMIFY_OFFSET$RAMIFY_ATTEMPT`), "01\n11\n21\n31\n41\n")
}

func TestACommandGetsEachMessageOfABroadcastOnce(t *testing.T) {
	u, _ := withNode(t)
	get := u.listen("broadcast/news", "-n", "2", "--exec", `echo "$(cat) ${RAMIFY_OFFSET-none}"; exit 1`)
	u.feed("a\nb\n", "put", "broadcast/news").exits(0)
	u.same(get.exits(0, "not tried again").stdout.String(), "a none\nb none\n")
}

func TestACommandInheritsTheDescriptorsThatGetWasGiven(t *testing.T) {
	u, _ := withNode(t)
	u.feed("a\nb\nc\n", "put", "jobs").exits(0)
	u.shell(`ramify get jobs -n 2 --exec 'cat >&3 && echo - >&4 && echo + >&6' 3>three 4>four 6>six`).exits(0)
	u.same(u.readFile("three")+u.readFile("four")+u.readFile("six"), "ab-\n-\n+\n+\n")
	u.shell(`ramify get jobs -n 1 --exec 'cat >&8' 3>all 4>&3 5>&3 6>&3 7>&3 8>&3 9>&3`).exits(0)
	u.same(u.readFile("all"), "c")
}
