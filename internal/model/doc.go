// Package model is what the parts of Ramify talk about: queues, domains, the view of a cluster, tokens and errors.
// It knows no frames and no files.
package model
