/* Chang and Roberts's election on a ring of three. Broken: a node passes on smaller ids too. */
chan inbox[3] = [3] of { byte };
bit leads[3];

proctype Node(byte id) {
  byte heard;
end: do
  :: atomic { inbox[id] ? heard ->
#ifdef BROKEN
       if :: heard == id -> leads[id] = 1 :: else -> inbox[(id + 1) % 3] ! heard fi;
#else
       if :: heard == id -> leads[id] = 1 :: heard > id -> inbox[(id + 1) % 3] ! heard :: else fi;
#endif
       heard = 0 }
  od
}

/* Under fairness SPIN looks for no cycle in a state where every process waits. */
active proctype Idle() { do :: timeout od }

init { atomic { inbox[1] ! 0; inbox[2] ! 1; inbox[0] ! 2; run Node(0); run Node(1); run Node(2) } }

ltl it { <> [] (leads[0] + leads[1] + leads[2] == 1) }
