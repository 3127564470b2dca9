// Package wire is the server side of PostgreSQL's protocol: startup, TLS,
// SCRAM, limits, cancel keys, message framing and error recovery. It hands each
// message of a logged-in client to a Session, and knows no SQL.
package wire
