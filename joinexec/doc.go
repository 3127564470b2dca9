// Package joinexec runs pipelines: it filters rows, joins them with tables held
// in memory, and groups, sorts or emits them, a batch at a time on all cores.
//
// A column is only read for the rows that are left when something needs it. So a
// join is split in two: a test of whether a row has a partner, which runs early
// and in the order that drops rows fastest, and the look-up of that partner,
// which waits until a column of it is read. On a cached table the tests run
// directly on packed values.
//
// The package knows no network and no SQL text.
package joinexec
