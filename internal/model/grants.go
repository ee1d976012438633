package model

import (
	"slices"
	"strings"

	"github.com/ramify-mq/ramify/internal/topic"
)

// maxGrants bounds each list of a token.
const maxGrants = 64

// Grants is what a client's token may put to and get from. Each item is the text of a [Grant].
// A token that the cluster signed may use everything if both lists are empty.
//
// The methods take a queue's whole name, and their refusals have CodeForbidden.
type Grants struct {
	Put []string `json:"put,omitempty"`
	Get []string `json:"get,omitempty"`
	// Issuer is set only for an end user's token, and has the grants of whoever signed it. An empty list then grants nothing, in either.
	// The token has what both allow, may reply but not request, and makes only the queues that a grant names in full.
	Issuer *Grants `json:"-"`
}

// Everywhere reports whether the token may use every domain.
func (g Grants) Everywhere() bool { return g.Issuer == nil && len(g.Put)+len(g.Get) == 0 }

// Tidy checks the grants, and returns them sorted and each once.
func (g Grants) Tidy() (Grants, error) {
	for _, list := range []*[]string{&g.Put, &g.Get} {
		*list = slices.Compact(slices.Sorted(slices.Values(*list)))
		if len(*list) > maxGrants {
			return Grants{}, Errorf(CodeInvalid, "%d grants are in one list; the limit is %d for each of put and get", len(*list), maxGrants)
		}
		for _, text := range *list {
			if _, err := ParseGrant(text); err != nil {
				return Grants{}, err
			}
		}
	}
	return g, nil
}

// access is one of the two things that are granted.
type access struct {
	// name is that of the list, and verb is for a sentence.
	name, verb string
	list       func(Grants) []string
}

var (
	putting = access{"put", "put to", func(g Grants) []string { return g.Put }}
	getting = access{"get", "get from", func(g Grants) []string { return g.Get }}
)

// coverages returns what the token's own list says of a queue, and what its issuer's says.
func (g Grants) coverages(a access, queue string) (own, issuers coverage) {
	switch {
	case g.Everywhere():
		return wholeQueue, wholeQueue
	case g.Issuer == nil:
		return coverageOf(a.list(g), queue), wholeQueue
	}
	return coverageOf(a.list(g), queue), coverageOf(a.list(*g.Issuer), queue)
}

func (g Grants) topics(a access, queue string) (topic.Set, *Error) {
	own, issuers := g.coverages(a, queue)
	if own.whole && issuers.whole {
		return nil, nil
	}
	if set, some := topic.Intersect(issuers.topics, own.topics); some {
		return set, nil
	}
	queue = GrantingQueue(queue)
	domain, _, _ := strings.Cut(queue, "/")
	switch {
	case len(own.topics) > 0 && len(issuers.topics) > 0:
		return nil, Errorf(CodeForbidden, "the token may not %s %s, since its issuer may grant only other topics there: see \"ramify issuer ls\"", a.verb, queue)
	case len(own.topics) > 0:
		return nil, Errorf(CodeForbidden, "the token may not %s %s, since its issuer may not grant that: see \"ramify issuer ls\"", a.verb, queue)
	case g.Issuer != nil:
		return nil, Errorf(CodeForbidden, "the token may not %s %s: its claim ramify.%s has no grant for that queue", a.verb, queue, a.name)
	case slices.ContainsFunc(a.list(g), func(text string) bool { return strings.HasPrefix(text, domain+"/") }):
		return nil, Errorf(CodeForbidden, "the token may not %s %s: it needs one made by \"ramify invite client --%s %[2]s\"", a.verb, queue, a.name)
	}
	return nil, Errorf(CodeForbidden, "the token may not %s domain %s: it needs one made by \"ramify invite client --%s %[2]s\"", a.verb, domain, a.name)
}

// PutTopics returns the topics that the token may put to a queue, or why it may put nothing there.
// Whoever may be given requests may answer them: the name of a reply queue is known only from a request.
func (g Grants) PutTopics(queue string) (topic.Set, *Error) {
	switch {
	case !IsReplyQueue(queue):
		return g.topics(putting, queue)
	case g.Issuer != nil && (len(g.Get) == 0 || len(g.Issuer.Get) == 0):
		return nil, Errorf(CodeForbidden, "the token may not reply, since it may get no request")
	case len(g.Get) == 0 && !g.Everywhere():
		return nil, Errorf(CodeForbidden, "the token may not reply, since it may get no request: it needs one made by \"ramify invite client --get DOMAIN\"")
	}
	return nil, nil
}

// RefuseTopic says why a message with some topic may not be put to a queue in which the token has a set of topics, or returns nil.
func RefuseTopic(granted topic.Set, queue string, name []byte) *Error {
	switch {
	case granted.Match(name):
		return nil
	case len(name) == 0:
		return Errorf(CodeForbidden, "the token may not put a message without a topic to %s: its topic must match %.300s", queue, granted)
	}
	return Errorf(CodeForbidden, "the token may not put the topic %.100q to %s: it must match %.300s", string(name), queue, granted)
}

// GetTopics returns the topics that the token may listen to and peek at in a queue, or why it may read nothing there.
// A reply queue is read only with its secret, and by somebody who may make requests.
func (g Grants) GetTopics(queue, secret string) (topic.Set, *Error) {
	switch {
	case !IsReplyQueue(queue):
		return g.topics(getting, queue)
	case ReplyQueueOf(secret) != queue:
		return nil, Errorf(CodeForbidden, "%s has the replies to another client, which alone may read or remove it", queue)
	}
	return nil, g.RefuseRequests()
}

// RefuseConsume says why the token may not consume from a queue, or returns nil. That takes a grant without a topic,
// since an ack names only an offset, which could be that of any message.
func (g Grants) RefuseConsume(queue, secret string) *Error {
	if _, refusal := g.GetTopics(queue, secret); refusal != nil || IsReplyQueue(queue) {
		return refusal
	}
	if own, issuers := g.coverages(getting, queue); own.whole && issuers.whole {
		return nil
	}
	return Errorf(CodeForbidden, "the token may not consume from %s: a grant with a topic allows only listening and peeking, so it needs the grant %[1]s", queue)
}

// RefuseRequests says why the token may make no request, or returns nil.
func (g Grants) RefuseRequests() *Error {
	switch {
	case g.Issuer != nil:
		return Errorf(CodeForbidden, "an end user's token may reply to requests, but may not make them")
	case len(g.Put) == 0 && !g.Everywhere():
		return Errorf(CodeForbidden, "the token may not wait for replies, since it may put no request: it needs one made by \"ramify invite client --put DOMAIN\"")
	}
	return nil
}

// MayMake reports whether a queue that does not exist is made when the token opens it. It does not ask whether the token may open it.
// An end user needs a grant that names the queue in full, in the token or in its issuer, and that the other allows too.
func (g Grants) MayMake(queue string) bool {
	if g.Issuer == nil {
		return true
	}
	return slices.ContainsFunc([]access{putting, getting}, func(a access) bool {
		own, issuers := g.coverages(a, queue)
		return own.named && len(issuers.topics) > 0 || issuers.named && len(own.topics) > 0
	})
}
