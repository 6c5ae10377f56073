// The last form of the array dialect: the command processor's steps, which replace a phase's tasks.

#ifndef DEPLOY_MIDEND_ARRAY_STREAM_OPS
#define DEPLOY_MIDEND_ARRAY_STREAM_OPS

include "midend/array/ArrayBase.td"

class Array_StepOp<string mnemonic> : Array_Op<mnemonic, [HasParent<"PhaseOp">]>;

def Array_SetDescriptorOp : Array_StepOp<"set_descriptor"> {
  let summary = "Writes a descriptor of the channel's tile";
  let description = [{
    Bit i of `changed` is set if word i must be written. The others hold their values already.
  }];
  let arguments = (ins Array_ChannelAttr:$channel, I64Attr:$id, Array_DescriptorAttr:$descriptor,
                       OptionalAttr<I64Attr>:$next, I64Attr:$changed);
  let assemblyFormat = "$channel `id` $id $descriptor (`next` $next^)? `changed` $changed attr-dict";
  let hasVerifier = 1;
}

def Array_PushOp : Array_StepOp<"push"> {
  let summary = "Queues the chain that starts at a descriptor";
  let arguments = (ins Array_ChannelAttr:$channel, I64Attr:$id, I64Attr:$runs,
                       OptionalAttr<Array_ScalarTermAttr>:$count, UnitAttr:$token);
  let assemblyFormat = "$channel `id` $id `runs` $runs (`count` $count^)? (`token` $token^)? attr-dict";
}

def Array_AwaitTokenOp : Array_StepOp<"await_token"> {
  let summary = "Waits for the end of the shim channel's next task that has a token";
  let arguments = (ins Array_ChannelAttr:$channel);
  let assemblyFormat = "$channel attr-dict";
}

def Array_AwaitQueueOp : Array_StepOp<"await_queue"> {
  let summary = "Polls a channel until at most `left` of its tasks are unfinished";
  let description = [{
    A poll compares masked bits, so `left` is 0 or a power of two.
  }];
  let arguments = (ins Array_ChannelAttr:$channel, I64Attr:$left);
  let assemblyFormat = "$channel `left` $left attr-dict";
  let hasVerifier = 1;
}

def Array_AwaitLockOp : Array_StepOp<"await_lock"> {
  let summary = "Waits until a lock of a column's memory tile has reached `count`, and takes that off";
  let arguments = (ins ConfinedAttr<I64Attr, [IntNonNegative, IntMaxValue<7>]>:$column,
                       ConfinedAttr<I64Attr, [IntNonNegative, IntMaxValue<63>]>:$lock,
                       ConfinedAttr<I64Attr, [IntPositive, IntMaxValue<63>]>:$count);
  let assemblyFormat = "`column` $column `lock` $lock `count` $count attr-dict";
}

def Array_FinishedOp : Array_StepOp<"finished"> {
  let summary = "Notes that the waits so far have seen the end of one more phase. It takes no bytes";
  let assemblyFormat = "attr-dict";
}

def Array_LoadProgramOp : Array_StepOp<"load_program"> {
  let summary = "Resets every core and gives it another program";
  let arguments = (ins I64Attr:$program);
  let assemblyFormat = "$program attr-dict";
}

#endif
