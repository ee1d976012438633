package main

import (
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/ramify-mq/ramify/cmd/ramify/pipe"
)

func TestGetIntoAPutThatFailsLosesNothing(t *testing.T) {
	u, _ := withNode(t)
	u.run("domain", "apply", "small", "--mode", "priority", "--max-messages", "30")
	// The last that fits and the first that does not are larger than a pipe.
	stored := numberLines(0, 29) + strings.Repeat("a", 200_000) + "\n"
	left := strings.Repeat("b", 200_000) + "\n" + numberLines(31, 500)
	for queue, flags := range map[string][]string{"json": {"--json"}, "bodies": nil} {
		u.feed(stored+left, "put", queue).exits(0)
		reader, writer := u.pipe()
		get := u.startWith(nil, writer, append([]string{"get", queue}, flags...)...)
		put := u.startWith(reader, nil, append([]string{"put", "small/" + queue}, flags...)...)
		u.check(errors.Join(reader.Close(), writer.Close()))
		put.exits(exitRefused, "line 31: ", "full", "30 messages stored")
		get.exits(0)
		u.same(u.run("peek", "small/"+queue), stored)
		u.same(u.run("peek", queue, "--app", "default"), left)
	}
}

func TestGetIntoPutMovesEveryMessage(t *testing.T) {
	u, _ := withNode(t)
	u.feed(numberLines(0, 200), "put", "old").exits(0)
	reader, writer := u.pipe()
	get := u.startWith(nil, writer, "get", "old", "--json", "-n", "200")
	put := u.startWith(reader, nil, "put", "new", "--json")
	u.check(errors.Join(reader.Close(), writer.Close()))
	get.exits(0)
	put.exits(0, "200 messages stored")
	u.same(u.run("peek", "new")+u.run("peek", "old", "--app", "default"), numberLines(0, 200))
}

func TestPutWaitsForItsReceiptsOnlyForAWriterThatWouldAck(t *testing.T) {
	u, _ := withNode(t)
	// It is larger than a pipe, so each writer is running when the first of it is read.
	long := strings.Repeat("a", 2<<20) + "\n"
	u.feed(strings.Repeat(long, 4), "put", "jobs").exits(0)
	for command, wantsWait := range map[string]bool{"peek": false, "get --no-ack": false, "get --ack-on-write": false, "get": true, "get --exec cat": true} {
		reader, writer := u.pipe()
		writing := u.startWith(nil, writer, append(strings.Fields(command), "jobs", "-n", "1")...)
		u.check(writer.Close())
		waited := false
		input, err := pipe.Reader(reader, func() error { waited = true; return nil })
		u.check(err)
		_, err = io.Copy(io.Discard, input)
		u.check(err)
		writing.exits(0)
		if waited != wantsWait {
			t.Errorf("%s: the reader waited: %v", command, waited)
		}
	}
}

func TestAMessageThatAnIDWouldLeaveOutStaysInItsQueue(t *testing.T) {
	u, _ := withNode(t)
	u.run("put", "jobs", "charge", "--id", "order-7")
	reader, writer := u.pipe()
	get := u.startWith(nil, writer, "get", "jobs", "-n", "1")
	put := u.startWith(reader, nil, "put", "jobs", "--id", "order-7")
	u.check(errors.Join(reader.Close(), writer.Close()))
	put.exits(exitRefused, "stays in its own queue", "0 messages stored")
	get.exits(0)
	u.same(u.run("peek", "jobs", "--app", "default"), "charge\n")
}
