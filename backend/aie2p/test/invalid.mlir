// RUN: deploy-opt %s --split-input-file --verify-diagnostics

aie2p.func @f {
^entry(%p: !aie2p.p):
  // expected-error @below {{"vlda z, [p]" names no form with a plain class for each operand}}
  aie2p.inst "vlda z, [p]"() : () -> ()
  aie2p.jump %p, %p
}

// -----

aie2p.func @f {
^entry(%p: !aie2p.p):
  // expected-error @below {{cannot branch; use aie2p.loop, aie2p.when or aie2p.jump}}
  aie2p.inst "j p"(%p) : (!aie2p.p) -> ()
  aie2p.jump %p, %p
}

// -----

aie2p.func @f {
^entry(%p: !aie2p.p):
  // expected-error @below {{"vlda x, [p], #i" has 2 results, not 1}}
  %0 = aie2p.inst "vlda x, [p], #i"(%p) imm [64] : (!aie2p.p) -> !aie2p.x
  aie2p.jump %p, %p
}

// -----

aie2p.func @f {
^entry(%p: !aie2p.p):
  // expected-error @below {{input 0 of "vbcst.8 x, r" must be !aie2p.r, not '!aie2p.p'}}
  %0 = aie2p.inst "vbcst.8 x, r"(%p) : (!aie2p.p) -> !aie2p.x
  aie2p.jump %p, %p
}

// -----

aie2p.func @f {
^entry(%p: !aie2p.p):
  // expected-error @below {{"mov r, #i" has 1 immediates, not 0}}
  %0 = aie2p.inst "mov r, #i"() : () -> !aie2p.r
  aie2p.jump %p, %p
}

// -----

aie2p.func @f {
^entry(%p: !aie2p.p):
  // expected-error @below {{takes multiples of 64 from -512 to 448, not 32}}
  %0 = aie2p.inst "vlda x, [p, #i]"(%p) imm [32] : (!aie2p.p) -> !aie2p.x
  aie2p.jump %p, %p
}

// -----

aie2p.func @f {
^entry(%p: !aie2p.p):
  // expected-error @below {{there is no register class 'z'}}
  %0 = aie2p.undef : !aie2p.z
  aie2p.jump %p, %p
}

// -----

aie2p.func @f {
^entry(%p: !aie2p.p):
  %0 = aie2p.undef : !aie2p.dm
  // expected-error @below {{'!aie2p.dm' has 2 parts of type '!aie2p.cm', so none has index 2}}
  %1 = aie2p.part %0[2] : !aie2p.dm -> !aie2p.cm
  aie2p.jump %p, %p
}

// -----

aie2p.func @f {
^entry(%p: !aie2p.p):
  %0 = aie2p.undef : !aie2p.bm
  // expected-error @below {{'!aie2p.dm' has 4 parts of type '!aie2p.bm', not 2}}
  %1 = aie2p.join %0, %0 : (!aie2p.bm, !aie2p.bm) -> !aie2p.dm
  aie2p.jump %p, %p
}

// -----

aie2p.func @f {
^entry(%p: !aie2p.p):
  %count = aie2p.undef : !aie2p.r
  // expected-error @below {{starts with ('!aie2p.p') but carries ('!aie2p.r')}}
  %0 = aie2p.loop %count (%p) : (!aie2p.p) -> !aie2p.p {
  ^body(%q: !aie2p.p):
    aie2p.yield %count : !aie2p.r
  }
  aie2p.jump %p, %p
}

// -----

// expected-error @below {{takes one argument, the script pointer}}
aie2p.func @f {
^entry(%r: !aie2p.r):
  %p = aie2p.undef : !aie2p.p
  aie2p.jump %p, %p
}

// -----

aie2p.code @f {
  // expected-error @below {{is neither a label nor a bundle}}
  %0 = aie2p.undef : !aie2p.r
}
