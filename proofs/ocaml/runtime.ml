(* The arrays of coq/Base/Arrays.v. Each returns the function that its Coq definition does. *)

module Z = Z

let memo n f =
  let values = Array.init n f in
  fun i -> if i < n then values.(i) else f i

let cached f =
  let results = Hashtbl.create 64 in
  fun key ->
    match Hashtbl.find_opt results key with
    | Some result -> result
    | None ->
        let result = f key in
        Hashtbl.add results key result;
        result

let of_list default items =
  let values = Array.of_list items in
  fun i -> if i < Array.length values then values.(i) else default

let zvector n f =
  let values = Array.init n f in
  fun i -> if i < n then values.(i) else Z.zero

let combination n m coefficient rows =
  let sums = Array.make n Z.zero in
  let rec add c = function
    | [] -> ()
    | (j, value) :: rest ->
        if j < n then sums.(j) <- Z.add sums.(j) (Z.mul c value);
        add c rest
  in
  for i = 0 to m - 1 do
    let c = coefficient i in
    if not (Z.equal c Z.zero) then add c (rows i)
  done;
  fun j -> if j < n then sums.(j) else Z.zero

(* Coq's own would overflow the stack on a long list. *)
let map f items = List.rev (List.rev_map f items)
