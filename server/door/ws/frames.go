package ws

import (
	"strings"

	"github.com/ramify-mq/ramify/server/door"
)

// These are the frames that the door sends, other than those with messages. Their tags serve both formats.

type welcomeFrame struct {
	Op        string   `json:"op"`
	Servers   []string `json:"servers"`
	ExpiresIn int64    `json:"expires_in,omitempty"`
	Owner     string   `json:"owner"`
	MaxFrame  int      `json:"max_frame"`
	Ping      int64    `json:"ping"`
}

// okFrame answers a call. Each op sets only its own fields.
type okFrame struct {
	Op        string         `json:"op"`
	ID        uint64         `json:"id"`
	Mode      string         `json:"mode,omitempty"`
	Cursor    string         `json:"cursor,omitempty"`
	Queue     string         `json:"queue,omitempty"`
	Since     string         `json:"since,omitempty"`
	NotHeld   *[]uint64      `json:"not_held,omitempty"`
	Receipts  []door.Receipt `json:"receipts,omitempty"`
	ExpiresIn int64          `json:"expires_in,omitempty"`
}

type errorFrame struct {
	Op      string `json:"op"`
	ID      uint64 `json:"id,omitempty"`
	Code    string `json:"code"`
	Message string `json:"message"`
	// Receipts and Index are for a put.
	Receipts []door.Receipt `json:"receipts,omitempty"`
	Index    *int           `json:"index,omitempty"`
}

func errorFrameOf(id uint64, err error) *errorFrame {
	problem := door.ProblemOf(err)
	return &errorFrame{Op: "error", ID: id, Code: string(problem.Code), Message: validText(problem.Message)}
}

// validText keeps what an error repeats of a user's bytes from breaking another's decoder.
func validText(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }

type liveFrame struct {
	Op     string `json:"op"`
	ID     uint64 `json:"id"`
	Live   bool   `json:"live"`
	Cursor string `json:"cursor,omitempty"`
}

type gapFrame struct {
	Op     string `json:"op"`
	ID     uint64 `json:"id"`
	Reason string `json:"reason"`
	Live   bool   `json:"live"`
	Cursor string `json:"cursor,omitempty"`
	Seq    uint64 `json:"seq,omitempty"`
}

type leaseFrame struct {
	Op           string `json:"op"`
	ID           uint64 `json:"id"`
	Asked        int64  `json:"asked"`
	Milliseconds int64  `json:"ms"`
}

type lostFrame struct {
	Op   string   `json:"op"`
	ID   uint64   `json:"id"`
	Tags []uint64 `json:"tags"`
}

type pongFrame struct {
	Op    string `json:"op"`
	Ready bool   `json:"ready"`
}

// messagesHead is what comes before the list in a frame of messages or deliveries.
type messagesHead struct {
	op string
	id uint64
	// seq is left out if it is 0, and timed if it is false.
	seq   uint64
	timed bool
	count int
}
