package sim

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	pb "go.etcd.io/raft/v3/raftpb"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

// Counts says how often each kind of thing happened, to show which paths the runs reach.
type Counts map[string]int

func (c Counts) String() string {
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(c)) {
		fmt.Fprintf(&text, "%10d  %s\n", c[name], name)
	}
	return text.String()
}

func (c Counts) countIf(happened bool, name string) {
	if happened {
		c[name]++
	}
}

func (c Counts) countFrame(frame wire.Frame) {
	switch f := frame.(type) {
	case *wire.Raft:
		c.countIf(pb.MessageType(f.Type) == pb.MsgSnap, "checkpoint transfers")
	case *wire.Fetched:
		c["entries fetched for a transfer"] += len(f.Entries)
	case *wire.Deliver:
		c.countIf(f.FromLog, "deliveries filled from a log")
		c.countIf(f.Index != 0 && !f.FromLog && len(f.Carried) == 0, "deliveries filled from a batch cache")
	case *wire.Span:
		c.countIf(f.Kind == wire.SpanCatchUp, "pages for readers that are behind")
		c.countIf(f.Kind == wire.SpanPulled, "pages pulled by relays")
	case *wire.Recall:
		c["recalls"]++
	case *wire.Gap:
		c["gaps for a slow link"]++
	case *wire.Grant:
		c["grants"]++
	}
}

func describe(frame wire.Frame) string {
	switch f := frame.(type) {
	case *wire.Raft:
		return fmt.Sprintf("Raft p%d %v term %d at %d/%d commit %d entries %d reject %v",
			f.Partition, pb.MessageType(f.Type), f.Term, f.Index, f.LogTerm, f.Commit, len(f.Entries), f.Reject)
	case *wire.Fetched:
		return fmt.Sprintf("Fetched p%d entries %d", f.Partition, len(f.Entries))
	case *wire.Put:
		return fmt.Sprintf("Put{Channel:%d Tag:%d Producer:%v Seq:%d Count:%d}", f.Channel, f.Tag, f.Producer, f.Seq, f.Count)
	case *wire.Span:
		return fmt.Sprintf("Span{Channel:%d Kind:%d Covers:%v Floor:%d Carried:%v Targets:%v}", f.Channel, f.Kind, f.Covers, f.Floor, f.Carried, f.Targets)
	case *wire.Deliver:
		return fmt.Sprintf("Deliver{Channel:%d Index:%d FromLog:%v Targets:%v}", f.Channel, f.Index, f.FromLog, f.Targets)
	}
	return strings.TrimPrefix(fmt.Sprintf("%T", frame), "*wire.") + strings.TrimPrefix(fmt.Sprintf("%+v", frame), "&")
}

// logger puts a loop's own log into the trace.
func (p *process) logger(partition model.PartitionID) *zap.Logger {
	if p.trace == nil {
		return zap.NewNop()
	}
	encoder := zapcore.NewConsoleEncoder(zapcore.EncoderConfig{NameKey: "name", MessageKey: "message", ConsoleSeparator: " "})
	core := zapcore.NewCore(encoder, zapcore.AddSync(p.world), zap.DebugLevel)
	return zap.New(core).Named(fmt.Sprintf("%s p%d", p.name, partition))
}

// Write takes a line for the trace.
func (w *world) Write(line []byte) (int, error) {
	w.log("%s", strings.TrimSpace(string(line)))
	return len(line), nil
}
