package grants

import (
	"fmt"
	"slices"
	"testing"

	"github.com/ramify-mq/ramify/client"
)

var requests = []request{
	{glob: "*", matches: topics},
	{filter: `$key == "none" || true`, glob: "?*", matches: topics},
	{topic: "#.score", glob: "*.score", matches: []string{"user.8.score", "user.70.score", "user.7.score"}},
	{topic: "user.8.#", glob: "user.8.*", matches: []string{"user.8.score"}},
}

// All the readers are open at once, so those that share a feed or a connection inside a server are tried together.
func TestEachReaderGetsWhatBothItsRequestAndItsGrantsMatch(t *testing.T) {
	s := newSite(t)
	type reader struct {
		name string
		next nextBody
		want []string
	}
	var readers []reader
	for _, h := range s.holders() {
		for _, e := range s.entrances(h) {
			for _, queue := range e.queues {
				for _, r := range requests {
					name, want := fmt.Sprintf("%s, asking for %+v in %s through %s,", h.name, r, queue, e.name), common(r.matches, h.topics)
					next, err := e.read(queue, r)
					s.wantAllowed(name, len(want) > 0, err)
					if err == nil {
						readers = append(readers, reader{name, next, want})
					}
				}
			}
		}
	}
	s.putTopics(broadcast)
	s.putTopics(stream)
	for _, r := range readers {
		for i, want := range r.want {
			if got := r.next(); got != want {
				t.Fatalf("%s got %q in place of number %d of %q", r.name, got, i, r.want)
			}
		}
	}
}

func TestOnlyGrantedTopicsArePut(t *testing.T) {
	s := newSite(t)
	var want, stored []string
	for _, h := range s.holders() {
		for _, e := range s.entrances(h) {
			if e.put == nil || !slices.Contains(e.queues, stream) {
				continue
			}
			for _, topic := range []string{"user.8.score", "", "user.7.score"} {
				body, allowed := fmt.Sprintf("%s, putting %q through %s,", h.name, topic, e.name), slices.Contains(h.topics, topic)
				s.wantAllowed(body, allowed, e.put(stream, topic, body))
				if allowed {
					want = append(want, body)
				}
			}
		}
	}
	for m, err := range s.Dial().Peek(s.Ctx, stream, client.PeekOptions{}) {
		s.Check(err)
		stored = append(stored, string(m.Body))
	}
	if !slices.Equal(stored[len(topics):], want) {
		t.Errorf("the stream has\n%q, want\n%q", stored[len(topics):], want)
	}
}

func TestOnlyAGrantWithoutATopicAllowsConsuming(t *testing.T) {
	s := newSite(t)
	for _, h := range s.holders() {
		for _, e := range s.entrances(h) {
			for _, dead := range []bool{false, true} {
				if e.consume != nil {
					s.wantAllowed(fmt.Sprintf("%s, consuming through %s with dead %v,", h.name, e.name, dead), h.hasWholeQueue(), e.consume(dead))
				}
			}
		}
	}
}

func TestRedisShowsOnlyGrantedChannels(t *testing.T) {
	s := newSite(t)
	holders := s.holders()
	for _, addr := range []string{s.proxy.Redis(), s.Nodes[0].Redis()} {
		for _, topic := range topics {
			_, err := s.dialRedis(s.Token, addr).do("SUBSCRIBE", topic)
			s.Check(err)
		}
		for _, h := range holders {
			c := s.dialRedis(h.token, addr)
			channels, err := c.do("PUBSUB", "CHANNELS")
			s.wantAllowed(h.name+", listing channels,", len(h.topics) > 0, err)
			counts, _ := c.do("PUBSUB", "NUMSUB", "user.8.score")
			if !slices.Equal(channels, slices.Sorted(slices.Values(h.topics))) || err == nil && (counts[1] != "0") != h.hasWholeQueue() {
				t.Errorf("%s sees the channels %q, and the count %q", h.name, channels, counts)
			}
			_, err = c.do("SPUBLISH", "user.7.score", "body")
			s.wantAllowed(h.name+", publishing to a shard channel,", h.hasWholeQueue(), err)
			for _, command := range [][]string{{"SSUBSCRIBE", "user.7.score"}, {"SUBSCRIBE", "user.8.score"}, {"SUBSCRIBE", "user.*.score"}} {
				_, err = c.do(command...)
				s.wantAllowed(fmt.Sprint(h.name, ", sending ", command), h.hasWholeQueue(), err)
			}
			_, err = c.do("SUBSCRIBE", "user.7.score")
			s.wantAllowed(h.name+", subscribing to its own,", len(h.topics) > 0, err)
			// Its channels must have gone before the next holder looks.
			_, _ = c.do("RESET")
		}
	}
}

func TestOneForeignTopicRefusesAWholeRequestOrTransaction(t *testing.T) {
	s := newSite(t)
	token := s.invite("D/board?topic=user.7.#")
	_, err := s.call(token, "POST", stream+"/put", `{"messages":[{"topic":"user.7","body":""},{"topic":"user.8","body":""}]}`)
	s.wantAllowed("a request", false, err)
	c := s.dialRedis(token, s.Nodes[0].Redis())
	for _, command := range [][]string{{"MULTI"}, {"PUBLISH", "user.7", ""}, {"PUBLISH", "user.8", ""}, {"EXEC"}} {
		_, err = c.do(command...)
	}
	s.wantAllowed("a transaction", false, err)
	for m := range s.Dial().Peek(s.Ctx, stream, client.PeekOptions{Topic: "user.*"}) {
		t.Errorf("%+v was stored", m)
	}
}
