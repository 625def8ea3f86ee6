// Package action installs, upgrades, rolls back and uninstalls releases, in
// records that Helm 3 and 4 can read and continue.
//
// Every operation takes one road. A planner compares the desired objects with
// the stored revisions and the live cluster, and has the server try each change
// in a dry run; an executor then takes the release's lock and carries the plan
// out. [Client.Deploy] and its kin do both. The methods named Plan… stop halfway
// and return the [Plan], which can be reviewed, saved, and given to
// [Client.Execute] later or elsewhere.
//
// An operation that fails after it began to write returns a [Result] beside its
// error. Whatever it left behind is put right by the next operation.
package action
