// Package action installs, upgrades, rolls back and uninstalls releases, in
// records that Helm 3 and 4 can read and continue.
//
// Every operation is planned, and then executed. Planning compares the desired
// objects with the stored revisions and the live cluster, and has the server
// dry-run each change. Executing takes the release's lock and carries the plan
// out. [Client.Deploy] and the other verbs do both. The methods named Plan… only
// return the [Plan], which can be reviewed, saved, and given to [Client.Execute]
// later or elsewhere.
//
// An operation that fails after it began to write returns both a [Result] and an
// error. The next operation repairs or cleans up whatever it left behind.
package action
