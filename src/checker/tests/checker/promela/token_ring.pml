/* A token circles three nodes for ever, and node 2 serves a request when it has both. The request
   arrives only thanks to fairness. Broken: node 1 passes the token back. */
byte token = 0;
bit request = 1, waiting, served;

#ifdef BROKEN
#define AFTER_1 0
#else
#define AFTER_1 2
#endif

active proctype Node0() { end: do :: d_step { token == 0 -> token = 1 } od }
active proctype Node1() { end: do :: d_step { token == 1 -> token = AFTER_1 } od }
active proctype Node2() { end: do :: d_step { token == 2 -> token = 0; served = served | waiting; waiting = 0 } od }
active proctype Request() { d_step { request -> request = 0; waiting = 1 } }

ltl it { [] (request -> <> served) }
