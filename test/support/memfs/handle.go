package memfs

import (
	"io"
	"io/fs"
	"syscall"
)

type handle struct {
	disk   *disk
	node   *node
	path   string
	life   int
	closed bool
}

func (d *disk) newHandle(path string, n *node) *handle {
	d.handles++
	return &handle{disk: d, node: n, path: path, life: d.life}
}

func (h *handle) run(kind OpKind, action func() error) error {
	return h.disk.run(h.life, Op{kind, h.path}, func() error {
		if h.closed {
			return fs.ErrClosed
		}
		return action()
	})
}

func (h *handle) ReadAt(buf []byte, offset int64) (n int, err error) {
	err = h.run(OpRead, func() error {
		n = copy(buf, h.node.data[min(offset, h.node.size()):])
		return nil
	})
	if err == nil && n < len(buf) {
		err = io.EOF
	}
	return n, err
}

// WriteAt writes as much as there is room for.
func (h *handle) WriteAt(data []byte, offset int64) (n int, err error) {
	err = h.run(OpWrite, func() error {
		n = len(data)
		if h.disk.capacity != 0 {
			n = int(max(0, min(int64(n), h.node.size()+h.disk.free()-offset)))
		}
		h.node.write(data[:n], offset)
		if n < len(data) {
			return syscall.ENOSPC
		}
		return nil
	})
	return n, err
}

func (h *handle) Truncate(size int64) error {
	return h.run(OpTruncate, func() error {
		h.node.resize(size)
		return nil
	})
}

func (h *handle) Sync() error {
	return h.run(OpSync, func() error {
		h.node.sync()
		return nil
	})
}

// Close gives the handle up even if the hook fails the call, as close(2) does.
func (h *handle) Close() error {
	err := h.run(OpClose, func() error { return nil })
	h.disk.mu.Lock()
	defer h.disk.mu.Unlock()
	if !h.closed && h.life == h.disk.life {
		h.disk.handles--
		if h.disk.locks[h.node] == h {
			delete(h.disk.locks, h.node)
		}
	}
	h.closed = true
	return err
}
