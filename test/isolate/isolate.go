// Package isolate gives a test program namespaces of its own, in which it may make hosts and break their network.
package isolate
