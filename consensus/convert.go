package consensus

import (
	pb "go.etcd.io/raft/v3/raftpb"
	"go.uber.org/zap"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/storage"
)

func raftEntry(e storage.Entry) *pb.Entry {
	return &pb.Entry{Index: &e.Index, Term: &e.Term, Type: pb.EntryType(e.Kind).Enum(), Data: e.Data}
}

func storageEntry(e *pb.Entry) storage.Entry {
	return storage.Entry{Index: e.GetIndex(), Term: e.GetTerm(), Kind: uint8(e.GetType()), Data: e.GetData()}
}

func convert[From, To any](list []From, one func(From) To) []To {
	converted := make([]To, len(list))
	for i, element := range list {
		converted[i] = one(element)
	}
	return converted
}

// frameOf makes the frame for a Raft message. Heartbeats and votes go on the control lane, and so overtake appends.
// That is safe: Raft takes messages in any order, and a heartbeat commits no more than its receiver has confirmed.
func frameOf(partition model.PartitionID, m *pb.Message) *wire.Raft {
	f := &wire.Raft{
		Route:   wire.Route{Partition: partition, From: model.CopyID(m.GetFrom()), To: model.CopyID(m.GetTo())},
		Ordered: m.GetType() == pb.MsgApp || m.GetType() == pb.MsgSnap,
		Type:    uint8(m.GetType()), Term: m.GetTerm(), LogTerm: m.GetLogTerm(), Index: m.GetIndex(), Commit: m.GetCommit(),
		Hint: m.GetRejectHint(), Reject: m.GetReject(), Context: m.GetContext(),
	}
	for _, entry := range m.GetEntries() {
		f.Entries = append(f.Entries, wire.Entry(storageEntry(entry)))
	}
	if snapshot := m.GetSnapshot(); snapshot != nil {
		checkpoint := checkpointOf(snapshot)
		f.Index, f.LogTerm, f.Checkpoint = checkpoint.Index, checkpoint.Term, checkpoint.Data
	}
	return f
}

func messageOf(f *wire.Raft) *pb.Message {
	m := &pb.Message{
		Type: pb.MessageType(f.Type).Enum(), From: new(uint64(f.From)), To: new(uint64(f.To)),
		Term: &f.Term, LogTerm: &f.LogTerm, Index: &f.Index, Commit: &f.Commit, RejectHint: &f.Hint, Reject: &f.Reject,
	}
	if len(f.Context) > 0 {
		m.Context = f.Context
	}
	for _, entry := range f.Entries {
		m.Entries = append(m.Entries, raftEntry(storage.Entry(entry)))
	}
	return m
}

// raftLogger keeps Raft's running commentary out of an operator's log.
type raftLogger struct{ *zap.SugaredLogger }

func (l raftLogger) Info(v ...any)                    { l.Debug(v...) }
func (l raftLogger) Infof(format string, v ...any)    { l.Debugf(format, v...) }
func (l raftLogger) Warning(v ...any)                 { l.Debug(v...) }
func (l raftLogger) Warningf(format string, v ...any) { l.Debugf(format, v...) }
