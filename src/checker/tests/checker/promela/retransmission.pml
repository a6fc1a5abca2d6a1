/* A sender and a receiver on a network that may lose two messages. Broken: no retransmission. */
byte data = 1, acks, drops = 2;
bit acknowledged;

active proctype Receiver() { end: do :: d_step { data > 0 -> data--; acks++ } od }
active proctype Sender() { end: do :: d_step { acks > 0 -> acks--; acknowledged = 1 } od }

/* Once its budget is spent it blocks, so fairness to it forces no loss that matters. */
active proctype Network() {
end: do
  :: d_step { drops > 0 && data > 0 -> drops--; data-- }
  :: d_step { drops > 0 && acks > 0 -> drops--; acks-- }
  :: d_step { drops > 0 -> drops = 0 }
  od
}

#ifndef BROKEN
active proctype Timer() { end: do :: d_step { data + acks == 0 && !acknowledged -> data++ } od }
#endif

ltl it { <> acknowledged }
