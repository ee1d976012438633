package offline

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/replica"
	"github.com/ramify-mq/ramify/server/loop"
	"github.com/ramify-mq/ramify/server/membership"
	"github.com/ramify-mq/ramify/storage"
)

// Inspection is what a stopped node's data directory holds.
type Inspection struct {
	Node   string `json:"node"`
	Format int    `json:"format"`
	// Whole is false if any copy is damaged.
	Whole  bool         `json:"whole"`
	Copies []CopyReport `json:"copies"`
}

// CopyReport is what a stopped node has of one Raft group. Its queues include what the node did not know to be committed.
type CopyReport struct {
	// Partition is 0 for the topology.
	Partition model.PartitionID `json:"partition"`
	Term      uint64            `json:"term"`
	LastEntry uint64            `json:"last_entry"`
	Bytes     int64             `json:"bytes"`
	// Damage names the first fault that was found, or is empty.
	Damage string        `json:"damage,omitempty"`
	Nodes  []string      `json:"nodes,omitempty"`
	Queues []QueueReport `json:"queues,omitempty"`
}

// QueueReport is a queue in a stopped copy.
type QueueReport struct {
	Name       string      `json:"name"`
	Messages   int64       `json:"messages"`
	Bytes      int64       `json:"bytes"`
	NextOffset uint64      `json:"next_offset"`
	OldestTime time.Time   `json:"oldest_time,omitzero"`
	Apps       []AppReport `json:"apps"`
}

// AppReport is an app in a stopped copy.
type AppReport struct {
	Name      string `json:"name"`
	Lag       int    `json:"lag"`
	Scheduled int    `json:"scheduled"`
	Dead      int    `json:"dead"`
}

// Inspect checks and lists a stopped node's data directory, and changes nothing in it.
func Inspect(fsys storage.FS, data string, progress func(partition model.PartitionID, done, total int64) error) (found Inspection, err error) {
	dir, err := openStopped(storage.Untouched(fsys), data)
	if err != nil {
		return found, err
	}
	defer func() { err = errors.Join(err, dir.Close()) }()
	store, err := membership.Open(dir)
	if err != nil {
		return found, err
	}
	record := store.Get()
	found = Inspection{Node: record.Settings.Name, Format: dir.Format()}
	found.Copies, err = inspectLogs(dir, record.ID, progress)
	slices.SortStableFunc(found.Copies, func(a, b CopyReport) int { return int(a.Partition) - int(b.Partition) })
	found.Whole = !slices.ContainsFunc(found.Copies, func(c CopyReport) bool { return c.Damage != "" })
	return found, err
}

// inspectLogs reads all that a node would need of each log in a directory. After each entry it gives progress the bytes
// that it has checked and all that the copy keeps, and it stops if progress returns an error.
func inspectLogs(dir *storage.Dir, self model.NodeID, progress func(partition model.PartitionID, done, total int64) error) (reports []CopyReport, err error) {
	names, err := dir.Logs()
	for i := 0; err == nil && i < len(names); i++ {
		var r CopyReport
		var serial uint32
		if _, err := fmt.Sscanf(names[i], loop.LogNameFormat, &r.Partition, &serial); err != nil {
			return nil, fmt.Errorf("the log %s is no copy of a partition", names[i])
		}
		damage := r.read(dir, model.NewCopyID(self, serial), func(done, total int64) bool {
			err = progress(r.Partition, done, total)
			return err == nil
		})
		if damage != nil {
			r.Damage = damage.Error()
		}
		reports = append(reports, r)
	}
	return reports, err
}

func (r *CopyReport) read(dir *storage.Dir, id model.CopyID, goOn func(done, total int64) bool) error {
	if r.Partition == model.TopologyPartition {
		log, state, err := readTopology(dir, id)
		r.note(log)
		if err == nil {
			for _, node := range state.CurrentView().Nodes {
				r.Nodes = append(r.Nodes, node.Name)
			}
		}
		return err
	}
	s, err := readPartition(dir, r.Partition, id)
	r.note(s.log)
	if err != nil || s.state == nil {
		return err
	}
	for _, q := range s.state.Queues() {
		r.Queues = append(r.Queues, reportOn(s.state, q))
	}
	_, total := s.state.Extent()
	var done int64
	for _, index := range s.state.Live() {
		entry, err := s.log.Read(index)
		if err != nil {
			return fmt.Errorf("entry %d: %w", index, err)
		}
		done += int64(len(entry.Data))
		if !goOn(min(done, total), total) {
			break
		}
	}
	return nil
}

func (r *CopyReport) note(log *storage.Log) {
	if log != nil {
		_, r.LastEntry = log.Bounds()
		r.Term, r.Bytes = log.HardState().Term, log.Bytes()
	}
}

func reportOn(state *replica.State, q *replica.Queue) QueueReport {
	report := QueueReport{Name: q.Name, Messages: q.KeptMessages(), Bytes: q.Bytes, NextOffset: q.Next, Apps: []AppReport{}}
	if oldest := q.BatchAt(0); oldest != nil {
		report.OldestTime = time.Unix(0, state.Date(oldest.Time)).UTC()
	}
	for _, app := range q.Apps {
		report.Apps = append(report.Apps, AppReport{app.Name, app.Unsettled().Len(), app.Scheduled().Len(), app.Dead.Len()})
	}
	return report
}
