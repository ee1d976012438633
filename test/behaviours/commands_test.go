//go:build unix

package behaviours

// command is one line of an actor's input. An actor starts commands in order, and does not wait for one to end before it starts the next.
// What a command opens or takes is named by that command's ID, which later commands give as On.
//
//	op          on                    takes                    answers
//	connect                           Token, Servers
//	put                               Queue, Messages          Outcomes
//	consume                           Queue and its options
//	listen                            Queue, Topic, From
//	next        consumer, subscriber                           Message
//	work        consumer                                       a Message for each that its handler gets
//	priority    consumer              Priority
//	pause       consumer
//	resume      consumer
//	close       consumer
//	ack         delivery                                       once the ack is committed
//	release     delivery              Delay or Reason
//	reject      delivery              Reason
//	return      delivery
//	extend      delivery
//	reply       delivery, event       Message
//	request                           Queue, Message           Message
//	replies                           Queue, Message           a Message for each, and an empty answer at the end
//	table                             Queue, Topic, Coherent
//	entries     table                                          Live, and then Messages
//	cache                             Queue
//	get         cache                 Key                      Text, Loaded
//	invalidate  cache                 Key
//
// The handler of work blocks its thread for as many milliseconds as the property "block" says, and acks.
// A cache loads the text of the file that the key names.
type command struct {
	ID int    `json:"id"`
	Op string `json:"op"`
	On int    `json:"on"`

	Token    string    `json:"token"`
	Servers  []string  `json:"servers"`
	Queue    string    `json:"queue"`
	Message  message   `json:"message"`
	Messages []message `json:"messages"`
	App      string    `json:"app"`
	Topic    string    `json:"topic"`
	Filter   string    `json:"filter"`
	Priority int       `json:"priority"`
	Window   int       `json:"window"`
	Dead     bool      `json:"dead"`
	From     string    `json:"from"`
	Coherent bool      `json:"coherent"`
	// Delay is in milliseconds.
	Delay  int64  `json:"delay"`
	Reason string `json:"reason"`
	Key    string `json:"key"`
}

// answer is one line of an actor's output.
type answer struct {
	ID int `json:"id"`
	failure
	Message  *message  `json:"message"`
	Messages []message `json:"messages"`
	Outcomes []outcome `json:"outcomes"`
	Live     bool      `json:"live"`
	Text     string    `json:"text"`
	// Loaded says that the cache did not have the value.
	Loaded bool `json:"loaded"`
}

// failure is an error of the library, with one of the protocol's codes. It is empty after a success.
type failure struct {
	Code  string `json:"code"`
	Error string `json:"error"`
}

// outcome is how one put ended.
type outcome struct {
	failure
	Offset      uint64 `json:"offset"`
	Duplicate   bool   `json:"duplicate"`
	Subscribers int    `json:"subscribers"`
}

// message is one that is put or received, or a gap.
type message struct {
	Body  []byte `json:"body"`
	Topic string `json:"topic"`
	Key   string `json:"key"`
	ID    string `json:"id"`
	// Props has each value's type and text, since JSON would blur them: "bool:true", "int:-1", "float:0.5", "text:a" or "bytes:00ff".
	Props  map[string]string `json:"props"`
	Urgent bool              `json:"urgent"`
	Delete bool              `json:"delete"`
	// NotBefore is in Unix milliseconds, and Delay in milliseconds.
	NotBefore int64 `json:"not_before"`
	Delay     int64 `json:"delay"`

	Offset  uint64 `json:"offset"`
	Attempt int    `json:"attempt"`
	Epoch   uint64 `json:"epoch,string"`
	Reason  string `json:"reason"`
	Cursor  string `json:"cursor"`
	Gap     bool   `json:"gap"`
}
