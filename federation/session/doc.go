// Package session answers one client's statements. Each session holds a
// connection to the companion, which keeps the client's transaction, settings,
// temp tables and prepared statements, and runs whatever reads no federated
// table. A query that reads one goes to the coordinator instead, and its rows
// either stream straight to the client or replace the query in the statement
// that the companion then runs. The package knows nothing of plans.
package session
