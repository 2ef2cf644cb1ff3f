(* [parallel n f] of coq/Base/Matrices.v. It returns f, with the first n values computed by several processes. *)

let count = ref 1

(* For so many seconds this process works alone, since short tasks do not repay a fork. *)
let patience = ref 0.2

(* A worker's collector comes to copy the whole heap. Beyond two workers, the copies stay within 16 GiB. *)
let affordable () = Int.max 2 ((1 lsl 31) / (Gc.quick_stat ()).heap_words)

(* Start a process that computes f at these indices. The result waits for it, and is empty if it failed in any way. *)
let start f indices =
  let parent = Unix.getpid () and from_child, to_parent = Unix.pipe () in
  match Unix.fork () with
  | 0 ->
      (try
         count := 1;
         let solve i = if Unix.getppid () = parent then (i, f i) else raise Exit in
         let channel = Unix.out_channel_of_descr to_parent in
         Unix.close from_child;
         Marshal.to_channel channel (List.rev_map solve indices) [];
         close_out channel
       with _ -> ());
      Unix._exit 0
  | child ->
      Unix.close to_parent;
      fun () ->
        let channel = Unix.in_channel_of_descr from_child in
        let found = try Marshal.from_channel channel with End_of_file | Failure _ -> [] in
        close_in channel;
        ignore (Unix.waitpid [] child);
        found

let parallel n (f : int -> 'a) =
  let values : 'a option array = Array.make n None and began = Unix.gettimeofday () and shared = ref false in
  for i = 0 to n - 1 do
    if !count > 1 && i < n - 1 && (not !shared) && Unix.gettimeofday () -. began >= !patience then (
      shared := true;
      let workers = Int.min (Int.min !count (n - i)) (affordable ()) in
      let share w = List.init ((n - i - w + workers - 1) / workers) (fun k -> i + w + (k * workers)) in
      let started = List.init workers (fun w -> try start f (share w) with Unix.Unix_error _ -> fun () -> []) in
      List.iter (fun wait -> List.iter (fun (k, value) -> values.(k) <- Some value) (wait ())) started);
    if Option.is_none values.(i) then values.(i) <- Some (f i)
  done;
  fun i -> if i < n then Option.get values.(i) else f i
