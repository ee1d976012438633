//go:build unix

package client_test

import (
	"context"
	"errors"
	"go/token"
	"io"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/ramifytest"
)

func errorOf[T any](_ T, err error) error { return err }

// wrapped is an error with all that it wraps.
func wrapped(err error) []error {
	all := []error{err}
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, inner := range joined.Unwrap() {
			all = append(all, wrapped(inner)...)
		}
	} else if inner := errors.Unwrap(err); inner != nil {
		all = append(all, wrapped(inner)...)
	}
	return all
}

func TestEveryErrorHasItsKindAndWrapsNothingInternal(t *testing.T) {
	t.Parallel()
	expect := func(err error, text string, kinds ...error) {
		t.Helper()
		for _, kind := range kinds {
			if !errors.Is(err, kind) || !strings.Contains(err.Error(), text) {
				t.Fatalf("got %v, want %q with %q", err, kind, text)
			}
		}
		for _, inner := range wrapped(err) {
			of := reflect.Indirect(reflect.ValueOf(inner)).Type()
			if path := of.PkgPath(); strings.Contains(path, ".") && token.IsExported(of.Name()) {
				t.Errorf("%q wraps a %s", err, of)
			}
		}
	}
	broker, ctx := ramifytest.Start(t), t.Context()
	c, refused := broker.Client(), client.ErrRefused
	ended, cancel := context.WithCancel(ctx)
	cancel()

	expect(errorOf(client.Dial(ctx, client.Config{})), "token", refused, client.ErrUnauthorized)
	expect(errorOf(client.Dial(ctx, client.Config{Token: "@admin.token"})), "the file's text", refused, client.ErrUnauthorized)
	expect(errorOf(client.Dial(ctx, client.Config{Token: ramifytest.Start(t).Token, Addrs: []string{broker.Addr}})), "cluster", refused, client.ErrUnauthorized)
	expect(errorOf(client.Dial(ctx, client.Config{Token: broker.Token, Timeout: time.Millisecond})), "timeout", refused, client.ErrInvalid)
	expect(errorOf(client.Dial(ended, broker.Config())), "", client.ErrUnreachable, context.Canceled)

	expect(errorOf(c.Producer(ctx, "no spaces", client.ProducerOptions{})), "no spaces", refused, client.ErrInvalid)
	expect(errorOf(c.Producer(ctx, "absent/q", client.ProducerOptions{})), "absent", refused, client.ErrNotFound)
	expect(errorOf(c.Consumer(ctx, "q", client.ConsumerOptions{Filter: "n = 1"})), "==", refused, client.ErrBadFilter)
	expect(errorOf(c.Consumer(ctx, "q", client.ConsumerOptions{Filter: strings.Repeat("n", 1<<20)})), "1048576 bytes", refused, client.ErrBadFilter)
	expect(errorOf(c.Consumer(ctx, "fanout/q", client.ConsumerOptions{App: strings.Repeat("n", 1<<20)})), "app", refused, client.ErrInvalid)
	expect(errorOf(c.Consumer(ctx, "broadcast/q", client.ConsumerOptions{})), "listen", refused, client.ErrWrongMode)
	expect(errorOf(c.Listen(ctx, "q", client.ListenOptions{})), "consumer", refused, client.ErrWrongMode)
	expect(errorOf(c.Request(ctx, "broadcast/q", client.Message{})), "nobody", refused, client.ErrNoSubscribers)
	expect(errorOf(c.Admin().Queue(ctx, "absent")), "absent", refused, client.ErrNotFound)
	expect(errorOf(c.Admin().Status(ended)), "", client.ErrUnreachable, context.Canceled)
	_, closed := io.Pipe()
	closed.Close()
	expect(c.Admin().Backup(ctx, closed, client.BackupOptions{}), "", io.ErrClosedPipe)

	p := must(c.Producer(ctx, "q", client.ProducerOptions{}))
	expect(errorOf(p.Put(ctx, client.Message{Props: client.Props{"at": time.Now()}})), "time.Time", refused, client.ErrInvalid)
	expect(errorOf(p.Put(ctx, client.Message{Key: strings.Repeat("k", 1025)})), "key", refused, client.ErrTooLarge)
	expect(errorOf(p.Put(ended, client.Message{})), "not begun", client.ErrUnreachable, context.Canceled)
	if receipt := must(p.Put(ctx, client.Message{})); receipt.Offset != 0 {
		t.Errorf("a put that failed was stored: the next has offset %d", receipt.Offset)
	}

	s := must(c.Consumer(ctx, "q", client.ConsumerOptions{}))
	expect(s.Run(ctx, 1, func(handling context.Context, d *client.Delivery) error {
		if err := d.Reply(ctx, client.Message{}); !errors.Is(err, client.ErrInvalid) {
			t.Errorf("a reply to a message that is no request gives %v", err)
		}
		check(c.Admin().RemoveQueue(ctx, "q"))
		if err := d.AckWait(ctx); !errors.Is(err, client.ErrNotHeld) || !errors.Is(context.Cause(handling), client.ErrNotHeld) {
			t.Errorf("after the queue has gone an ack gives %v, and the handler's context %v", err, context.Cause(handling))
		}
		return nil
	}), "removed", refused, client.ErrNotFound)

	check(c.Close())
	expect(errorOf(c.Producer(ctx, "q", client.ProducerOptions{})), "", client.ErrClosed)
	expect(errorOf(c.Request(ctx, "q", client.Message{})), "", client.ErrClosed)
	expect(errorOf(c.Admin().Status(ctx)), "", client.ErrClosed)
}
