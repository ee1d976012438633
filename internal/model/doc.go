// Package model has the types that all parts of Ramify share: [Queue], [Domain],
// the [View] of a cluster, tokens and [Error]. It knows no frames and no files.
package model
