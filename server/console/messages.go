package console

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/ramify-mq/ramify/client"
)

const (
	messagesInPage = 25
	// A peek reads whole bodies, so a page also ends after this many bytes of them, and only maxPeeks are read at once.
	bytesInPage = 16 << 20
	maxPeeks    = 2

	textPreview     = 4 << 10
	binaryPreview   = 512
	propertyPreview = 256
)

type messagePage struct {
	Messages []message `json:"messages"`
	// Next is where the next page starts, or 0 if this is the last.
	Next uint64 `json:"next"`
}

type message struct {
	Offset    uint64     `json:"offset"`
	Time      time.Time  `json:"time"`
	NotBefore time.Time  `json:"not_before,omitzero"`
	Topic     string     `json:"topic"`
	Key       string     `json:"key"`
	ID        string     `json:"id"`
	Urgent    bool       `json:"urgent"`
	Delete    bool       `json:"delete"`
	Attempts  int        `json:"attempts"`
	Reason    string     `json:"reason"`
	Props     []property `json:"props"`
	Body      preview    `json:"body"`
}

// A property's value is text, because JSON has no NaN and JavaScript rounds an int64.
type property struct {
	Name  string  `json:"name"`
	Type  string  `json:"type"`
	Value preview `json:"value"`
}

// preview is the start of Size bytes, as text or, if Binary, in hexadecimal.
type preview struct {
	Text   string `json:"text"`
	Binary bool   `json:"binary"`
	Size   int    `json:"size"`
	Cut    bool   `json:"cut"`
}

func (c *Console) messages(q call) (any, error) {
	page := messagePage{Messages: []message{}}
	from, err := client.ParsePosition(cmp.Or(q.Get("from"), "oldest"))
	if err != nil {
		return page, err
	}
	free, err := c.takePeekSlot(q.ctx)
	if err != nil {
		return page, err
	}
	defer free()
	read := 0
	for m, err := range q.peekKept(client.PeekOptions{From: from, Limit: messagesInPage + 1,
		App: q.Get("app"), Dead: q.Has("dead"), Scheduled: q.Has("scheduled"), Topic: q.Get("topic"), Filter: q.Get("filter")}) {
		switch {
		case errors.Is(err, client.ErrUnreachable) && len(page.Messages) > 0:
			// A filter that seldom matches has used up the time.
			page.Next = page.Messages[len(page.Messages)-1].Offset + 1
			return page, nil
		case err != nil:
			return page, err
		case len(page.Messages) == messagesInPage || read >= bytesInPage:
			page.Next = m.Offset
			return page, nil
		}
		page.Messages = append(page.Messages, describe(m))
		read += sizeOf(m)
	}
	return page, nil
}

func (c *Console) takePeekSlot(ctx context.Context) (free func(), err error) {
	select {
	case c.peeks <- struct{}{}:
		return func() { <-c.peeks }, nil
	case <-ctx.Done():
		return nil, errors.New("the console is busy reading messages for others")
	}
}

// peekKept goes on from the next message that is kept if the offset From has been discarded, as it may be while a page is open.
// Peek refuses such an offset, so the peek then starts with the oldest message, and passes over those before the offset.
func (q call) peekKept(options client.PeekOptions) iter.Seq2[*client.Peeked, error] {
	return func(yield func(*client.Peeked, error) bool) {
		first, notAnOffset := strconv.ParseUint(options.From.String(), 10, 64)
		discarded := false
		for m, err := range q.Peek(q.ctx, q.Get("queue"), options) {
			discarded = notAnOffset == nil && errors.Is(err, client.ErrConflict)
			if discarded || !yield(m, err) {
				break
			}
		}
		if !discarded {
			return
		}
		options.From, options.Limit = client.Oldest(), 0
		for m, err := range q.Peek(q.ctx, q.Get("queue"), options) {
			if err == nil && m.Offset < first {
				continue
			}
			if !yield(m, err) {
				return
			}
		}
	}
}

// sizeOf is about the memory that a message takes here.
func sizeOf(m *client.Peeked) int {
	const perProperty = 128
	size := len(m.Body) + len(m.Topic) + len(m.Key) + len(m.ID)
	for name, value := range m.Props {
		size += len(name) + perProperty
		switch value := value.(type) {
		case string:
			size += len(value)
		case []byte:
			size += len(value)
		}
	}
	return size
}

// describe copies what it takes, so that the bytes which the message came in can be freed.
func describe(m *client.Peeked) message {
	described := message{Offset: m.Offset, Time: m.Time, NotBefore: m.NotBefore, Topic: strings.Clone(m.Topic), Key: strings.Clone(m.Key), ID: strings.Clone(m.ID),
		Urgent: m.Urgent, Delete: m.Delete, Attempts: m.Attempts, Reason: strings.Clone(m.Reason),
		Props: []property{}, Body: previewOf(m.Body, textPreview, binaryPreview)}
	for _, name := range slices.Sorted(maps.Keys(m.Props)) {
		kind := "bytes"
		value, raw := m.Props[name].([]byte)
		if !raw {
			kind, value = fmt.Sprintf("%T", m.Props[name]), fmt.Append(nil, m.Props[name])
		}
		described.Props = append(described.Props, property{strings.Clone(name), kind, previewOf(value, propertyPreview, propertyPreview/2)})
	}
	return described
}

func previewOf(whole []byte, textLimit, binaryLimit int) preview {
	end := min(len(whole), textLimit)
	for end < len(whole) && end > textLimit-utf8.UTFMax && !utf8.RuneStart(whole[end]) {
		end--
	}
	// Text that was meant for a terminal is text too. The page spells its control characters out.
	unprintable := func(r rune) bool { return unicode.IsControl(r) && !strings.ContainsRune("\t\r\n\a\b\f\v\x1b", r) }
	if text := string(whole[:end]); utf8.ValidString(text) && !strings.ContainsFunc(text, unprintable) {
		return preview{Text: text, Size: len(whole), Cut: end < len(whole)}
	}
	end = min(len(whole), binaryLimit)
	return preview{Text: hex.EncodeToString(whole[:end]), Binary: true, Size: len(whole), Cut: end < len(whole)}
}
