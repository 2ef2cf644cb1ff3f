(* lipcheck-verified CERTIFICATE NETWORK [PROCESSES]: read both files, run the extracted checker, print its claim.
   docs/internals/verified.md describes the files. Nothing here is proved. *)

module C = Checker

let stop code message =
  prerr_endline ("lipcheck-verified: " ^ message);
  exit code

(* Yojson reads more than JSON, and keeps repeated keys. Its own integers can overflow: it takes 10 * 2^62 for 0. *)
let rec json : Yojson.Raw.t -> C.json = function
  | `Null -> Null
  | `Bool b -> Boolean b
  | `Intlit digits when String.length digits < 19 -> Integer (Z.of_int (int_of_string digits))
  | `Intlit digits -> Integer (Z.of_string digits)
  | `Stringlit quoted when String.contains quoted '\\' -> Text Yojson.Safe.(Util.to_string (from_string quoted))
  | `Stringlit quoted -> Text (String.sub quoted 1 (String.length quoted - 2))
  | `List items -> Sequence (Runtime.map json items)
  | `Assoc pairs ->
      if List.compare_lengths (List.sort_uniq String.compare (List.rev_map fst pairs)) pairs <> 0 then
        stop 1 "rejected: an object repeats a key";
      Mapping (Runtime.map (fun (key, value) -> (key, json value)) pairs)
  | _ -> stop 1 "rejected: a JSON number must be an integer"

let rec written : C.printed -> Yojson.Safe.t = function
  | As_null -> `Null
  | As_bool b -> `Bool b
  | As_count n -> `Int n
  | As_ratio q -> `String (Q.to_string (Q.make q.qnum q.qden))
  | As_text s -> `String s
  | As_row row -> `Assoc (Runtime.map (fun (j, q) -> (string_of_int j, written (As_ratio q))) row)
  | As_list items -> `List (Runtime.map written items)
  | As_object pairs -> `Assoc (Runtime.map (fun (key, value) -> (key, written value)) pairs)

let run certificate_path network_path =
  let net =
    try Network.read network_path with
    | Failure reason | Invalid_argument reason -> stop 2 ("the network cannot be read: " ^ reason)
    | End_of_file | Z.Overflow | Division_by_zero ->
        stop 2 "the network cannot be read: it is cut short, or a size is wrong"
  in
  let digest = Sha256.to_hex (Sha256.file network_path) in
  let document path =
    try json (Yojson.Raw.from_file path)
    with Yojson.Json_error reason -> stop 1 ("rejected: " ^ path ^ " is not JSON: " ^ reason)
  in
  let hints_path = network_path ^ ".hints" in
  let hints = if Sys.file_exists hints_path then document hints_path else Null in
  match C.check digest net hints (document certificate_path) with
  | Ok claim -> print_endline (Yojson.Safe.to_string (written (C.print_proved digest claim)))
  | Rejected reason -> stop 1 ("rejected: " ^ reason)

let () =
  Gc.set { (Gc.get ()) with minor_heap_size = 1 lsl 20; space_overhead = 200 };
  let positive word = Option.value (int_of_string_opt word) ~default:0 > 0 in
  match List.tl (Array.to_list Sys.argv) with
  | certificate :: network :: rest when List.length rest <= 1 && List.for_all positive rest -> (
      List.iter (fun count -> Processes.count := int_of_string count) rest;
      try run certificate network with
      | Sys_error reason -> stop 2 reason
      | Stack_overflow | Out_of_memory -> stop 2 "out of memory or of stack; `ulimit -s` raises the stack's limit")
  | _ -> stop 2 "usage: lipcheck-verified CERTIFICATE NETWORK [PROCESSES]"
