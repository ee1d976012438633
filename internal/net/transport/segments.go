package transport

import "context"

// smallSegmentBytes fits, with its headers, in the 1280 bytes that every IPv6 path carries. QUIC starts at the same size.
const smallSegmentBytes = 1200

type smallSegmentsKey struct{}

// WithSmallSegments makes a TCP connection that is dialled under ctx use small segments, in both directions.
// It then works on a path that loses large packets without a word, where Linux would resend them for ever.
// A new QUIC connection needs no such help, since it tries each larger size before it relies on it.
func WithSmallSegments(ctx context.Context) context.Context {
	return context.WithValue(ctx, smallSegmentsKey{}, true)
}

// WantsSmallSegments reports whether ctx comes from WithSmallSegments.
func WantsSmallSegments(ctx context.Context) bool { return ctx.Value(smallSegmentsKey{}) != nil }
