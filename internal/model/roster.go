package model

import "strings"

// A stream's roster is a broadcast that carries no messages, in which the Redis doors count the stream's subscribers.
// Its name is the prefix, the stream's domain, a colon, and the rest of the stream's name with its own colons escaped.
const rosterPrefix = string(Broadcast) + "/redis-subscribers:"

var (
	colonEscaper   = strings.NewReplacer("_", "__", ":", "_-")
	colonUnescaper = strings.NewReplacer("__", "_", "_-", ":")
)

// RosterOf names the roster of the stream with that whole name.
func RosterOf(stream string) string {
	domain, rest, _ := strings.Cut(stream, "/")
	return rosterPrefix + domain + ":" + colonEscaper.Replace(rest)
}

// GrantingQueue is the queue for which a token needs a grant to use one. For a roster that is its stream,
// since the roster knows the names of the stream's channels.
func GrantingQueue(queue string) string {
	ofStream, isRoster := strings.CutPrefix(queue, rosterPrefix)
	if end := strings.LastIndexByte(ofStream, ':'); isRoster && end > 0 {
		return ofStream[:end] + "/" + colonUnescaper.Replace(ofStream[end+1:])
	}
	return queue
}
