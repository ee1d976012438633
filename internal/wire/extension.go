package wire

// Extension is a message's rarer fields. A reader skips a tag that it does not know, and ignores the rest from any damage on.
//
//	field: | tag: 1 | size: uvarint | bytes |
type Extension []byte

// ExtensionTag names a field of an Extension.
type ExtensionTag byte

const (
	// TagEarlierQueues has a hash of the name of each queue that has stored the message before, 8 bytes for each.
	TagEarlierQueues ExtensionTag = iota + 1
	// TagShownID is the ID that receivers see, in a message that was put back under another.
	TagShownID
)

// With adds a field.
func (e Extension) With(tag ExtensionTag, value []byte) Extension {
	return appendSized(append(e, byte(tag)), value)
}

// Get returns a field, or nil.
func (e Extension) Get(tag ExtensionTag) []byte {
	for len(e) > 0 {
		value, rest, ok := cutSized(e[1:])
		if !ok || ExtensionTag(e[0]) == tag {
			return value
		}
		e = rest
	}
	return nil
}
