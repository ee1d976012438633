package wire

import (
	"fmt"
	"strconv"
	"strings"
)

// Subject is what a subscriber at a Redis door names. It travels as a filter, which every release can match,
// and a primary reads it back from that to answer a CensusQuery. So the text of these filters is a part of the protocol.
type Subject struct {
	Kind SubjectKind
	Name string
}

// SubjectKind is one of Redis's three kinds of subscription.
type SubjectKind uint8

// The kinds of subject.
const (
	// ChannelSubject is one topic. The empty channel is a message without a topic.
	ChannelSubject SubjectKind = iota
	// PatternSubject is a glob of topics. As in Redis, only the empty pattern matches the empty channel.
	PatternSubject
	// ShardSubject is one value of ShardProperty. Its messages have no topic, so no channel or pattern matches them.
	ShardSubject
	// SubjectKinds is the number of kinds.
	SubjectKinds
)

// ShardProperty is the property that names a message's shard channel.
const ShardProperty = "shard_channel"

const (
	// longestEscaped keeps a literal within the 4 KiB of a filter.
	longestEscaped = 1000
	// orNoTopic ends the filter of an empty name at a door of the first release. Later doors add andNoShard.
	orNoTopic  = " || !exists($topic)"
	andNoShard = " && !exists(" + ShardProperty + ")"
)

var filterStarts = [SubjectKinds]string{`$topic == "`, `$topic like "`, ShardProperty + ` == "`}

// Filter is different for each subject. A topic pattern would not do: it gives dots, * and # a meaning.
func (s Subject) Filter() string {
	var text strings.Builder
	text.WriteString(filterStarts[s.Kind])
	for _, c := range []byte(s.Name) {
		switch {
		case c == '"' || c == '\\':
			text.Write([]byte{'\\', c})
		case (c < ' ' || c > '~') && len(s.Name) <= longestEscaped:
			fmt.Fprintf(&text, `\x%02x`, c)
		default:
			text.WriteByte(c)
		}
	}
	text.WriteByte('"')
	if s.Name == "" && s.Kind != ShardSubject {
		text.WriteString(orNoTopic + andNoShard)
	}
	return text.String()
}

// SubjectOf returns the subject for which a door of this or an earlier release makes the filter, if there is one.
func SubjectOf(filter string) (Subject, bool) {
	for kind, start := range filterStarts {
		if literal, found := strings.CutPrefix(filter, start); found {
			s := Subject{SubjectKind(kind), unescape(literal)}
			made := s.Filter()
			return s, made == filter || made == filter+andNoShard
		}
	}
	return Subject{}, false
}

// unescape reads up to a literal's closing quote. It is right only for the escapes that Filter writes.
func unescape(literal string) string {
	var name []byte
	for literal != "" && literal[0] != '"' {
		c, size := literal[0], 1
		if strings.HasPrefix(literal, `\x`) && len(literal) >= 4 {
			code, _ := strconv.ParseUint(literal[2:4], 16, 8)
			c, size = byte(code), 4
		} else if c == '\\' && len(literal) >= 2 {
			c, size = literal[1], 2
		}
		name = append(name, c)
		literal = literal[size:]
	}
	return string(name)
}
