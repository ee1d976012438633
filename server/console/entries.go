package console

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ramify-mq/ramify/client"
)

const (
	// A state queue has no index by name, so each page of entries reads and sorts the matches. It stops at so many,
	// at so many bytes of them, or when what it holds of them has come to bytesInPage.
	maxSortedEntries = 10_000
	maxEntryBytes    = 64 << 20
	// An entry that changes during a peek moves past that peek's end, so further peeks read what has been stored since.
	maxEntryPeeks = 4
)

type entryPage struct {
	Entries []message `json:"entries"`
	// Matches counts those of all pages. Partial says that there are more, which were not read.
	Matches int  `json:"matches"`
	Partial bool `json:"partial"`
}

type entryName struct{ topic, key string }

// entries gives a page of a state queue's live entries, in the order of their topics and keys.
func (c *Console) entries(q call) (any, error) {
	skip, err := q.skip()
	if err != nil {
		return nil, err
	}
	info, err := q.Admin().Queue(q.ctx, q.Get("queue"))
	if err != nil {
		return nil, err
	}
	if info.Mode != client.State {
		return nil, fmt.Errorf("%w: %s is a %s queue, and only a state queue has entries", errBadRequest, info.Name, info.Mode)
	}
	free, err := c.takePeekSlot(q.ctx)
	if err != nil {
		return nil, err
	}
	defer free()
	live, partial, err := readEntries(q)
	if err != nil {
		return nil, err
	}
	names := slices.SortedFunc(maps.Keys(live), func(a, b entryName) int {
		return cmp.Or(cmp.Compare(a.topic, b.topic), cmp.Compare(a.key, b.key))
	})
	page := entryPage{Entries: []message{}, Matches: len(names), Partial: partial}
	names = names[min(skip, len(names)):]
	for _, name := range names[:min(messagesInPage, len(names))] {
		page.Entries = append(page.Entries, live[name])
	}
	return page, nil
}

func readEntries(q call) (live map[entryName]message, partial bool, err error) {
	live = map[entryName]message{}
	var next uint64
	read, held := 0, 0
	for range maxEntryPeeks {
		from := next
		for m, err := range q.peekKept(client.PeekOptions{From: client.AtOffset(from), Topic: q.Get("topic"), Filter: keyStartsWith(q.Get("key"))}) {
			if err != nil {
				return nil, false, err
			}
			described := describe(m)
			name := entryName{described.Topic, described.Key}
			delete(live, name)
			if read >= maxEntryBytes || held >= bytesInPage || len(live) == maxSortedEntries && !m.Delete {
				return live, true, nil
			}
			if !m.Delete {
				live[name] = described
				held += sizeOf(m) - len(m.Body) + len(described.Body.Text)
			}
			next = m.Offset + 1
			read += sizeOf(m)
		}
		if next == from {
			break
		}
	}
	return live, false, nil
}

// globText escapes for a glob, and then for the filter's string that the glob is in.
var globText = strings.NewReplacer(`\`, `\\\\`, `"`, `\"`, `*`, `\\*`, `?`, `\\?`, `[`, `\\[`)

func keyStartsWith(start string) (filter string) {
	if start == "" {
		return ""
	}
	return `$key like "` + globText.Replace(start) + `*"`
}
