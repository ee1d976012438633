package storage

import (
	"path/filepath"
	"sort"
)

const manifestName = "manifest"

// manifest names every file of a log, and holds its state as of the start of
// the active segment. Replacing it is the one atomic step of every change but
// an append. A published manifest is never modified.
//
// On disk it is a frame of uvarints:
//
//	active id | active first | first
//	term | vote | commit
//	checkpoint id | index | term | size
//	count | count × ( first | term )
//	count | count × ( id | first | last | index offset | size )
type manifest struct {
	activeID    uint64
	activeFirst uint64 // the index of the active segment's first entry, present or to come
	first       uint64 // where the unbroken tail begins; at most activeFirst
	hard        HardState
	checkpoint  checkpointRef
	terms       termRuns  // cover first-1 to activeFirst-1
	sealed      []segment // ascending, disjoint and below activeFirst

	diskBytes int64 // of itself and all that it names but the active segment; not stored
}

// checkpointRef describes a checkpoint file. Its id is zero if there is none.
type checkpointRef struct {
	id, index, term uint64
	size            int64
}

func checkpointPath(dir string, id uint64) string {
	return filepath.Join(dir, numberedName(id, checkpointSuffix))
}

func (m *manifest) encode() []byte {
	buf := appendUvarints(nil, m.activeID, m.activeFirst, m.first)
	buf = appendHardState(buf, m.hard)
	cp := m.checkpoint
	buf = appendUvarints(buf, cp.id, cp.index, cp.term, uint64(cp.size), uint64(len(m.terms)))
	for _, run := range m.terms {
		buf = appendUvarints(buf, run.first, run.term)
	}
	buf = appendUvarints(buf, uint64(len(m.sealed)))
	for _, s := range m.sealed {
		buf = appendUvarints(buf, s.id, s.first, s.last, uint64(s.indexOffset), uint64(s.size))
	}
	return buf
}

func decodeManifest(payload []byte) (*manifest, bool) {
	d := decoder{rest: payload}
	m := &manifest{activeID: d.uvarint(), activeFirst: d.uvarint(), first: d.uvarint(), hard: d.hardState()}
	m.checkpoint = checkpointRef{id: d.uvarint(), index: d.uvarint(), term: d.uvarint(), size: d.size()}
	m.terms = make(termRuns, d.count())
	for i := range m.terms {
		m.terms[i] = termRun{first: d.uvarint(), term: d.uvarint()}
	}
	m.sealed = make([]segment, d.count())
	for i := range m.sealed {
		m.sealed[i] = segment{id: d.uvarint(), first: d.uvarint(), last: d.uvarint(), indexOffset: d.size(), size: d.size()}
	}
	m.measure(payload)
	return m, d.finished() && m.consistent()
}

func (m *manifest) consistent() bool {
	var last uint64
	for _, s := range m.sealed {
		if s.first <= last || s.last < s.first || s.indexOffset < segmentHeaderBytes || s.size <= s.indexOffset {
			return false
		}
		last = s.last
	}
	return last < m.activeFirst && m.first <= m.activeFirst && len(m.terms) > 0 && m.terms[0].first < m.first
}

func (m *manifest) measure(payload []byte) {
	m.diskBytes = frameHeaderBytes + int64(len(payload)) + m.checkpoint.size + totalSize(m.sealed)
}

func readManifest(fsys FS, dir string) (*manifest, error) {
	path := filepath.Join(dir, manifestName)
	payload, err := readFramedFile(fsys, path)
	if err != nil {
		return nil, err
	}
	m, ok := decodeManifest(payload)
	if !ok {
		return nil, corruptf(path, "its contents contradict each other")
	}
	return m, nil
}

// draft writes the manifest beside the current one, without effect so far.
func (m *manifest) draft(fsys FS, dir string) error {
	payload := m.encode()
	m.measure(payload)
	return writeSyncedFile(fsys, draftPath(filepath.Join(dir, manifestName)), frameHeader(payload), payload)
}

// promoteManifest puts the draft into effect. The names of new files are
// synced first, since directory entries may reach the disk in any order.
func promoteManifest(fsys FS, dir string) error {
	if err := fsys.SyncDir(dir); err != nil {
		return err
	}
	return promoteDraft(fsys, filepath.Join(dir, manifestName))
}

// termRun says that entries have this term from first until the next run.
type termRun struct{ first, term uint64 }

// termRuns ascend by first. No method changes what an earlier copy sees,
// provided that only the newest copy is extended.
type termRuns []termRun

// upTo counts the runs that begin at or below index.
func (t termRuns) upTo(index uint64) int {
	return sort.Search(len(t), func(i int) bool { return t[i].first > index })
}

// at returns the term of an index that the runs cover.
func (t termRuns) at(index uint64) uint64 { return t[t.upTo(index)-1].term }

func (t termRuns) extend(index, term uint64) termRuns {
	if len(t) > 0 && t[len(t)-1].term == term {
		return t
	}
	return append(t, termRun{first: index, term: term})
}

// from drops the runs that end below an index that the runs cover.
func (t termRuns) from(index uint64) termRuns { return t[t.upTo(index)-1:] }
