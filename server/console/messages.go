package console

import (
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"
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
	Offset   uint64     `json:"offset"`
	Time     time.Time  `json:"time"`
	Topic    string     `json:"topic"`
	Key      string     `json:"key"`
	ID       string     `json:"id"`
	Urgent   bool       `json:"urgent"`
	Delete   bool       `json:"delete"`
	Attempts int        `json:"attempts"`
	Reason   string     `json:"reason"`
	Props    []property `json:"props"`
	Body     preview    `json:"body"`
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
	select {
	case c.peeks <- struct{}{}:
		defer func() { <-c.peeks }()
	case <-q.ctx.Done():
		return page, errors.New("the console is busy reading messages for others: try again")
	}
	read := 0
	for m, err := range q.Peek(q.ctx, q.Get("queue"), client.PeekOptions{From: from, Limit: messagesInPage + 1,
		App: q.Get("app"), Dead: q.Has("dead"), Topic: q.Get("topic"), Filter: q.Get("filter")}) {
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
		read += len(m.Body)
	}
	return page, nil
}

func describe(m *client.Peeked) message {
	described := message{Offset: m.Offset, Time: m.Time, Topic: m.Topic, Key: m.Key, ID: m.ID, Urgent: m.Urgent, Delete: m.Delete,
		Attempts: m.Attempts, Reason: m.Reason, Props: []property{}, Body: previewOf(m.Body, textPreview, binaryPreview)}
	for _, name := range slices.Sorted(maps.Keys(m.Props)) {
		kind := "bytes"
		value, raw := m.Props[name].([]byte)
		if !raw {
			kind, value = fmt.Sprintf("%T", m.Props[name]), fmt.Append(nil, m.Props[name])
		}
		described.Props = append(described.Props, property{name, kind, previewOf(value, propertyPreview, propertyPreview/2)})
	}
	return described
}

func previewOf(whole []byte, textLimit, binaryLimit int) preview {
	end := min(len(whole), textLimit)
	for end < len(whole) && end > textLimit-utf8.UTFMax && !utf8.RuneStart(whole[end]) {
		end--
	}
	unprintable := func(r rune) bool { return unicode.IsControl(r) && !strings.ContainsRune("\t\r\n", r) }
	if text := string(whole[:end]); utf8.ValidString(text) && !strings.ContainsFunc(text, unprintable) {
		return preview{Text: text, Size: len(whole), Cut: end < len(whole)}
	}
	end = min(len(whole), binaryLimit)
	return preview{Text: hex.EncodeToString(whole[:end]), Binary: true, Size: len(whole), Cut: end < len(whole)}
}
