package main

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"
)

var timeField = regexp.MustCompile(`"(time|trail)":"[^"]+",`)

func withoutTimes(printed string) string { return timeField.ReplaceAllString(printed, "") }

func TestPutTakesABodyLinesOrAFile(t *testing.T) {
	u, _ := withNode(t)
	u.feed("left alone\n", "put", "jobs", "two\nlines").exits(0, "1 message stored in priority/jobs")
	u.run("put", "jobs", "")
	u.same(u.feed("\ufeffa\r\n\r\nb", "put", "jobs").exits(0, "2 messages stored").stdout.String(), "")
	u.feed("", "put", "jobs").exits(0, "0 messages stored")
	u.run("put", "jobs", "--file", u.writeFile("binary", "\ufeff\xff\r\n\n"))
	u.feed("c\n\nd", "put", "jobs", "--file", "-", "--id", ",").exits(0, "1 message stored")
	u.same(u.run("get", "jobs", "-n", "6"), "two\nlines\n"+"\n"+"a\nb\n"+"\ufeff\xff\r\n\n\n"+"c\n\nd\n")
}

func TestFlagsAndFieldsMakeTopicsKeysAndProperties(t *testing.T) {
	u, _ := withNode(t)
	u.run("put", "jobs", "x", "--topic", "eu.paid", "--key", "k", "-p", "n=5", "-p", "zip=02134", "-p", `s="5"`, "--prop", "list=a,b")
	u.feed(`{"a":"eu","b":9007199254740993,"c":null,"n":1}`, "put", "jobs", "--topic-from", "a,b", "--key-from", "a", "-p", "n=2").exits(0)
	u.run("put", "jobs", `{"f":5.0}`, "--fields")
	u.feed(`{"body":"y","topic":"old","key":"kept"}`, "put", "jobs", "--json", "--topic", "new").exits(0)
	u.same(withoutTimes(u.run("get", "jobs", "-n", "4", "--json")),
		`{"offset":0,"topic":"eu.paid","key":"k","props":{"list":"a,b","n":5,"s":"5","zip":"02134"},"attempt":1,"body":"x"}
{"offset":1,"topic":"eu.9007199254740993","key":"eu","props":{"a":"eu","b":9007199254740993,"n":2},"attempt":1,`+
			`"body":"{\"a\":\"eu\",\"b\":9007199254740993,\"c\":null,\"n\":1}"}
{"offset":2,"props":{"f":5.0},"attempt":1,"body":"{\"f\":5.0}"}
{"offset":3,"topic":"new","key":"kept","attempt":1,"body":"y"}
`)
}

func TestAFileIsOneMessageAndAnInputThatIsNotLinesNamesItsRemedy(t *testing.T) {
	u, _ := withNode(t)
	const pretty = "{\n  \"n\": 1\n}\n"
	u.feed("a\rb\r", "put", "jobs").exits(exitRefused, "CR alone", "use --file", "0 messages stored")
	u.start("put", "jobs", "--fields", "--file", u.writeFile("blank", "\n")).exits(exitRefused, "blank", "0 messages stored")
	u.run("put", "jobs", "--fields", "--file", u.writeFile("pretty", "\ufeff"+pretty))
	u.same(u.run("peek", "jobs", "--filter", "n == 1"), pretty+"\n")
}

func TestGetJSONIntoPutJSONKeepsEverything(t *testing.T) {
	u, _ := withNode(t)
	const message = `{"offset":0,"topic":"t\udcff","props":{"b":{"base64":"AP8="},"f":5.0,"i":-9223372036854775808,` +
		`"nan":{"float":"NaN"},"s":"5","yes":true},"attempt":1,"body_base64":"/wAK"}` + "\n"
	u.feed(`{"gap":{"reason":"slow","live":true}}`+"\n"+message, "put", "first", "--json").exits(0, "1 message stored")
	u.feed(u.run("get", "first", "-n", "1", "--json"), "put", "second", "--json").exits(0)
	u.same(withoutTimes(u.run("get", "second", "-n", "1", "--json")), message)
}

func TestPutStopsAtABadLineAndCountsWhatWasStored(t *testing.T) {
	u, _ := withNode(t)
	u.run("domain", "apply", "priority", "--max-message-size", "2KiB")
	const good = `{"body":"x"}` + "\n"
	for queue, c := range map[string]struct{ flag, bad, complaint string }{
		"broken":  {"--fields", `{"body":`, "not valid JSON"},
		"csv":     {"--fields", "a,b", `"a,b" is not a JSON object`},
		"missing": {"--topic-from=body", `{"other":1}`, `no field "body"`},
		"own":     {"--json", `{"other":1}`, "use --fields"},
		"topic":   {"--json", `{"topic":"` + strings.Repeat("t", 1025) + `"}`, "1 KiB"},
		"large":   {"--key=k", strings.Repeat("x", 2<<10+1), "limit of 2.0 KiB"},
		"escaped": {"--json", `{"body":"` + strings.Repeat("x", 1<<20) + `"}`, "limit of 2.0 KiB"},
	} {
		input := strings.Repeat(good, 5000) + "\n" + c.bad + "\n" + good
		u.feed(input, "put", queue, c.flag).exits(exitRefused, "line 5002: ", c.complaint, "\n5000 messages stored")
		if stored := u.info(queue).NextOffset; stored != 5000 {
			t.Errorf("%s has %d messages", queue, stored)
		}
	}
}

func TestAFileMayHaveTheLargestSizeAndNoMore(t *testing.T) {
	u, _ := withNode(t)
	largest := strings.Repeat("x", 16<<20)
	u.run("put", "jobs", "--file", u.writeFile("largest", largest))
	u.feed(largest+"x", "put", "jobs", "--file", "-").exits(exitRefused, "too large", "16 MiB", "--max-message-size", "0 messages stored")
	u.same(u.run("get", "jobs", "-n", "1"), largest+"\n")
	u.start("put", "absent/jobs", "x").exits(exitRefused, "absent")
}

func TestPutSendsEachLineAsItComesAndCountsThemAtASignal(t *testing.T) {
	u, _ := withNode(t)
	input, typing := u.pipe()
	put := u.startWith(input, nil, "put", "jobs")
	for count := range uint64(2) {
		_, err := typing.WriteString("a\n")
		u.check(err)
		u.awaitStored("priority/jobs", count+1)
	}
	put.signal(syscall.SIGINT).exits(exitRefused, "interrupted", "2 messages stored")
}

type endlessLines struct{}

func (endlessLines) Read(into []byte) (int, error) { return copy(into, "endless\n"), nil }

func TestTheCountIsExactWhenEndlessInputIsInterrupted(t *testing.T) {
	u, _ := withNode(t)
	consumer := u.listen("jobs", "-n", "100")
	put := u.startWith(endlessLines{}, nil, "put", "jobs")
	consumer.exits(0)
	put.signal(syscall.SIGTERM).exits(exitRefused)
	u.contains(put.stderr.String(), fmt.Sprintf("\n%d messages stored", u.info("jobs").NextOffset))
}

func TestAPutOutlastsItsTimeoutThroughARestart(t *testing.T) {
	u, node := withNode(t)
	input, typing := u.pipe()
	put := u.startWith(input, nil, "put", "jobs", "--timeout", "2s")
	_, err := typing.WriteString("0\n")
	u.check(err)
	u.awaitStored("priority/jobs", 1)
	node.kill()
	_, err = typing.WriteString("1\n")
	u.check(errors.Join(err, typing.Close()))
	// This began later with the same timeout, so that of put has passed when it ends.
	u.start("status", "--server", "unix://absent.sock", "--timeout", "2s").exits(exitUnreachable)
	u.serve("serve")
	put.exits(0, "2 messages stored")
	u.same(u.run("get", "jobs", "-n", "2"), numberLines(0, 2))
}

func TestALostBroadcastIsUnknownAndIsReportedWhileTheInputIsIdle(t *testing.T) {
	u, node := withNode(t)
	subscriber := u.listen("broadcast/news")
	input, typing := u.pipe()
	put := u.startWith(input, nil, "put", "broadcast/news")
	_, err := typing.WriteString("heard\n")
	u.check(err)
	subscriber.awaitText(&subscriber.stdout, "heard")
	// A later put's receipt shows that the node has sent the earlier one's.
	u.run("put", "broadcast/news", "later")
	node.freeze()
	_, err = typing.WriteString("lost\n")
	u.check(err)
	put.exits(exitUnknown, "line 2: ", "1 message sent", "the next 1 is unknown")
}

func TestAnInputWithAnIDCanBePutAgainAndOnlyItsNewLinesAreStored(t *testing.T) {
	u, _ := withNode(t)
	u.run("put", "jobs", "a", "--id", "run")
	u.start("put", "jobs", "a", "--id", "run").exits(0, "0 messages stored")
	u.feed("a\n\nb\n", "put", "jobs", "--id", "run").exits(0, "1 message stored in priority/jobs; 1 duplicate left out")
	u.feed("a\nb\nc\n", "put", "jobs", "--id", "run").exits(0, "1 message stored in priority/jobs; 2 duplicates left out")
	u.run("put", "jobs", "d", "--urgent")
	printed := u.run("get", "jobs", "-n", "4", "--json")
	u.same(withoutTimes(printed), `{"offset":3,"urgent":true,"attempt":1,"body":"d"}
{"offset":0,"id":"run","attempt":1,"body":"a"}
{"offset":1,"id":"run#2","attempt":1,"body":"b"}
{"offset":2,"id":"run#3","attempt":1,"body":"c"}
`)
	u.feed(printed, "put", "copies", "--json").exits(0, "4 messages stored")
	u.feed(printed, "put", "copies", "--json").exits(0, "1 message stored", "3 duplicates")
	u.start("put", "copies", "a", "--id", "run").exits(0, "1 duplicate")
	u.feed(printed, "put", "broadcast/news", "--json").exits(exitRefused, "line 1: a broadcast cannot be urgent")
}

func TestPutCountsExactlyWhatAFullQueueTook(t *testing.T) {
	u, _ := withNode(t)
	u.run("domain", "apply", "small", "--mode", "priority", "--max-messages", "1234")
	u.feed("\n"+numberLines(0, 5000), "put", "small/jobs").exits(exitRefused, "line 1236: ", "full", "\n1234 messages stored")
	u.same(u.run("get", "small/jobs", "--idle", "200ms"), numberLines(0, 1234))
}

func TestACompressedBodyTakesLessRoomAndComesBackAsItWas(t *testing.T) {
	u, _ := withNode(t)
	u.run("domain", "apply", "small", "--mode", "priority", "--max-bytes", "10KiB")
	body := strings.Repeat("the same words again ", 5000) + "\n"
	u.feed(body+body, "put", "small/plain").exits(exitRefused, "full")
	u.feed(body+body, "put", "small/compressed", "--compress").exits(0)
	u.same(u.run("get", "small/compressed", "-n", "2"), body+body)
}

func TestADeadLetterWithAnIDCanBePipedBack(t *testing.T) {
	u, _ := withNode(t)
	u.run("put", "jobs", "charge", "--id", "order-7")
	for range 2 {
		u.run("get", "jobs", "-n", "1", "--exec", "exit 65")
		dead := u.run("get", "jobs", "--dead", "--json", "-n", "1")
		u.feed(dead, "put", "jobs", "--json").exits(0, "1 message stored")
		u.feed(dead, "put", "jobs", "--json").exits(0, "0 messages stored", "1 duplicate")
	}
	u.start("put", "jobs", "charge", "--id", "order-7").exits(0, "1 duplicate")
	u.same(withoutTimes(u.run("get", "jobs", "--json", "--idle", "200ms")), `{"offset":2,"id":"order-7","attempt":1,"body":"charge"}`+"\n")
	u.feed(`{"id":"x","trail":"cut","body":""}`, "put", "jobs", "--json").exits(exitRefused, "trail", "damaged")
}

func TestACommandCanPutItsMessageBackUnderItsID(t *testing.T) {
	u, _ := withNode(t)
	self, err := os.Executable()
	u.check(err)
	u.run("put", "jobs", "charge", "--id", "order-7")
	u.with("SELF="+self).run("get", "jobs", "-n", "1", "--exec", `"$SELF" put jobs --file - --id "$RAMIFY_ID"`)
	u.same(withoutTimes(u.run("peek", "jobs", "--app", "default", "--json")), `{"offset":1,"id":"order-7","body":"charge"}`+"\n")
}

func TestMessagesThatHadOneIDAtDifferentTimesAreAllCopied(t *testing.T) {
	u, _ := withNode(t)
	u.run("domain", "apply", "brief", "--mode", "priority", "--dedup", "1s")
	u.run("put", "brief/old", "monday", "--id", "daily")
	u.await("the ID to be forgotten", func() bool {
		return !strings.Contains(u.start("put", "brief/old", "tuesday", "--id", "daily").exits(0).stderr.String(), "duplicate")
	})
	// The copies are young, and must still be told apart when they are copied on.
	for _, move := range [][2]string{{"brief/old", "brief/new"}, {"brief/new", "newer"}} {
		u.feed(u.run("peek", move[0], "--json"), "put", move[1], "--json").exits(0, "2 messages stored")
	}
	u.same(withoutTimes(u.run("peek", "newer", "--json")), `{"offset":0,"id":"daily","body":"monday"}`+"\n"+`{"offset":1,"id":"daily","body":"tuesday"}`+"\n")
}
