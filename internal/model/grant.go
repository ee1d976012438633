package model

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/ramify-mq/ramify/internal/topic"
)

// Grant is one item of a token's list: DOMAIN, DOMAIN/QUEUE or DOMAIN/QUEUE?topic=PATTERN.
//
// A release that knows only the first form compares the whole text with a domain's name. So it finds that the others grant nothing.
type Grant struct {
	Domain string
	// Queue is a whole name. It is empty in the grant of a domain.
	Queue string
	// Topic is a pattern's text. It is empty if the grant names none.
	Topic string
}

const topicMark = "?topic="

// cutGrant takes a grant's text apart, and checks nothing.
func cutGrant(text string) (g Grant, hasTopic bool) {
	g.Queue, g.Topic, hasTopic = strings.Cut(text, topicMark)
	domain, _, hasQueue := strings.Cut(g.Queue, "/")
	g.Domain = domain
	if !hasQueue {
		g.Queue = ""
	}
	return g, hasTopic
}

// ParseGrant reads a grant. Its error has CodeInvalid.
func ParseGrant(text string) (Grant, error) {
	g, hasTopic := cutGrant(text)
	err := CheckName("domain", g.Domain)
	if err == nil && g.Queue != "" {
		err = CheckName("queue", g.Queue[len(g.Domain)+1:])
	}
	_, misplaced := topic.Parse(g.Topic)
	words := strings.Split(g.Topic, ".")
	switch {
	case strings.Contains(g.Domain+g.Queue, "?"):
		err = Errorf(CodeInvalid, "only %s may follow a queue", topicMark)
	case err != nil:
	case hasTopic && g.Queue == "":
		err = Errorf(CodeInvalid, "a topic needs a queue, and %s is a domain", g.Domain)
	case hasTopic && (g.Topic == "" || len(g.Topic) > topic.MaxBytes || !utf8.ValidString(g.Topic)):
		err = Errorf(CodeInvalid, "a topic pattern is 1 to %d bytes of UTF-8", topic.MaxBytes)
	case misplaced >= 0:
		err = Errorf(CodeInvalid, "%c must be a whole word between dots, as in user.7.#", g.Topic[misplaced])
	case strings.Contains(g.Topic, topicMark):
		err = Errorf(CodeInvalid, "it joins several, which must be separate items of the list")
	case strings.TrimSpace(g.Topic) != g.Topic:
		err = Errorf(CodeInvalid, "its pattern begins or ends with a space")
	case hasTopic && slices.Contains(words, ""):
		err = Errorf(CodeInvalid, "its pattern has an empty word, as when a user's ID is missing")
	case slices.Contains(words, ">"):
		err = Errorf(CodeInvalid, "the wildcard for any number of words is #, not >")
	default:
		return g, nil
	}
	return Grant{}, Errorf(CodeInvalid, "%.140q is not a grant, which is DOMAIN, DOMAIN/QUEUE or DOMAIN/QUEUE?topic=PATTERN: %v", text, err)
}

// coverage is what one list of grants says of one queue.
type coverage struct {
	// topics is empty if the list grants nothing there.
	topics topic.Union
	// whole says that a grant names no topic, and named that one has the queue's whole name.
	whole, named bool
}

var wholeQueue = coverage{topics: topic.Union{nil}, whole: true}

// coverageOf takes a grant that is not valid to grant nothing.
func coverageOf(list []string, queue string) (c coverage) {
	queue = GrantingQueue(queue)
	domain, _, _ := strings.Cut(queue, "/")
	for _, text := range list {
		g, hasTopic := cutGrant(text)
		if g.Queue != queue && (g.Queue != "" || g.Domain != domain || hasTopic) {
			continue
		}
		pattern, misplaced := topic.Parse(g.Topic)
		if misplaced >= 0 || hasTopic && g.Topic == "" {
			continue
		}
		c.topics = append(c.topics, pattern)
		c.whole = c.whole || !hasTopic
		c.named = c.named || g.Queue != ""
	}
	return c
}
