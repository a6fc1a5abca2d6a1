/* src/checker/examples/two_phase_commit.rs, state for state. Set N with spin -DN=9. */

#define COLLECTING 0
#define WORKING 0
#define PREPARED 1
#define COMMITTED 2
#define ABORTED 3
#define ALL ((1 << N) - 1)

byte coordinator;
byte participant[N];
/* A bit for each participant: its vote is counted, its vote is in flight, its order is in flight. */
unsigned counted : N, votes : N, orders : N;
hidden byte i, commits, aborts;

#define BIT (1 << _pid)

inline agreement() {
  commits = (coordinator == COMMITTED); aborts = (coordinator == ABORTED);
  for (i : 0 .. N - 1) {
    commits = commits + (participant[i] == COMMITTED); aborts = aborts + (participant[i] == ABORTED)
  }
  assert(commits == 0 || aborts == 0)
}

active [N] proctype Participant() {
end: do
  :: d_step { participant[_pid] == WORKING -> participant[_pid] = PREPARED; votes = votes | BIT }
  :: d_step { participant[_pid] == WORKING -> participant[_pid] = ABORTED; agreement() }
  :: d_step { (orders & BIT) && participant[_pid] < COMMITTED ->
       participant[_pid] = coordinator; orders = orders & ~BIT; agreement() }
  /* The coordinator receives this participant's vote. */
  :: d_step { (votes & BIT) && coordinator == COLLECTING ->
       votes = votes & ~BIT; counted = counted | BIT;
       if
       :: counted == ALL -> coordinator = COMMITTED; counted = 0; orders = ALL; agreement()
       :: else
       fi }
  od
}

active proctype Timer() {
end: do
  :: d_step { coordinator == COLLECTING -> coordinator = ABORTED; counted = 0; orders = ALL; agreement() }
  od
}
