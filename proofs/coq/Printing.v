(** What the program prints of a proved claim: every field, with no default left implicit. Nothing is proved here. *)

From Lip Require Curves.Hints.
From Lip Require Export Statements.Proved Base.Json.

Inductive printed :=
| As_null | As_bool (b : bool) | As_count (n : nat) | As_ratio (q : Q) | As_text (s : string) | As_row (r : row)
| As_list (items : list printed) | As_object (pairs : list (string * printed)).

Local Open Scope string_scope.

Definition print_list {A} (f : A -> printed) (l : list A) : printed := As_list (map f l).
Definition print_option {A} (f : A -> printed) (o : option A) : printed := match o with Some a => f a | None =>
  As_null end.
Definition print_norm (k : norm_kind) : printed := As_text match k with Linf => "inf" | L2 => "2" | L1 => "1" end.

Definition print_box (box : list interval) : printed :=
  if box then As_null else print_list (fun ends => print_list (print_option As_ratio) [fst ends; snd ends]) box.

Section Printing.
  Variable digest : string.

  Definition print_claim (c : claim) : printed := As_object (
    [("upper", As_ratio (upper c)); ("lower", As_ratio (lower c)); ("digest", As_text digest);
     ("norm", print_norm (input_norm c)); ("output_norm", print_norm (output_norm c));
     ("box", print_box (hull c)); ("union", print_list print_box (union c));
       ("varying", print_list As_count (varying c));
     ("weighting", print_list As_row (weighting c)); ("outputs", print_list As_row (outputs c))]
    ++ match around c with
       | Some (centre, radius) => [("ball", As_object [("centre", print_list As_ratio centre);
         ("radius", As_ratio radius)])]
       | None => []
       end)%list.

  Definition print_sample (s : sample) : printed := As_object
    [("point", print_list As_ratio (place s)); ("label", print_option As_count (label s));
     ("class", print_option As_count (its_class s)); ("radius", As_ratio (safe_within s));
     ("upper", print_option As_ratio (lost_within s))].

  Definition print_accuracy (a : accuracy) : printed := As_object
    [("radius", As_ratio (at_radius a)); ("points", As_count (fewest a)); ("at_most", As_count (greatest_count a))].

  Definition print_radii (c : radii) : printed := As_object
    [("digest", As_text digest); ("norm", print_norm (radius_norm c)); ("box", print_box (domain_box c));
     ("valid", print_box (valid_box c)); ("smallest", As_bool (smallest_wins c));
     ("threshold", print_option As_ratio (threshold c)); ("samples", print_list print_sample (samples c));
     ("accuracies", print_list print_accuracy (accuracies c))].

  Definition print_entry (e : slope_entry) : printed := As_object
    [("output", As_count (of_output e)); ("input", As_count (in_input e)); ("units", As_ratio (units e));
     ("least", As_ratio (least_slope e)); ("most", As_ratio (most_slope e));
     ("lower", As_ratio (steepest_lower e)); ("upper", As_ratio (steepest_upper e));
     ("never_falls", As_bool (never_falls e)); ("never_rises", As_bool (never_rises e));
     ("falls", As_bool (does_fall e)); ("rises", As_bool (does_rise e))].

  Definition print_table (t : table) : printed :=
    As_object [("domain", print_claim (table_domain t)); ("entries", print_list print_entry (slope_entries t))].

  Definition print_operation (o : operation) : printed := As_list
    match o with
    | Number q => [As_text "number"; As_ratio q]
    | NumberPi => [As_text "pi"]
    | Plus i j => [As_text "+"; As_count i; As_count j]
    | Times i j => [As_text "*"; As_count i; As_count j]
    | Apply Identity i => [As_text "identity"; As_count i]
    | Apply Relu i => [As_text "relu"; As_count i]
    | Apply (Smooth c) i => let (name, numbers) := Hints.described c in
    As_text name :: As_count i :: map As_ratio numbers
    end.

  Definition print_formulas (F : formulas) : printed :=
    As_object [("operations", print_list print_operation (operations F)); ("results", print_list As_count (results F))].

  Definition print_numbers := print_list As_ratio.
  Definition print_finite := print_list (fun ends => print_numbers [fst ends; snd ends]).

  Definition print_loop (c : loop_claim) : printed :=
    let P := loop_plant c in
    let assumption a := As_object [("box", print_box (fst a)); ("errors", print_numbers (snd a))] in
    As_object
      [("digest", As_text digest); ("states", As_count (states P)); ("controls", As_count (controls P));
       ("parameters", print_finite (parameters P)); ("observations", print_formulas (observations P));
       ("law", print_formulas (law P)); ("rounding", print_list assumption (rounding c));
       ("start", print_list print_finite (start c)); ("safe", print_box (safe c));
       ("center", print_numbers (loop_centre c)); ("weighting", print_list As_row (loop_weighting c));
       ("steps", As_count (steps c)); ("stride", As_count (stride_length c)); ("settling", As_count (settling c));
       ("rate", print_option As_ratio (rate c)); ("ultimate", print_numbers (ultimate c))].

  Definition print_contraction (c : contraction) : printed := As_object
    [("digest", As_text digest); ("A", print_list print_numbers (state_matrix c));
     ("B", print_list print_numbers (control_matrix c)); ("weighting", print_list print_numbers (norm_matrix c));
     ("box", print_box (valid_on c)); ("center", print_numbers (middle_state c));
     ("radius", As_ratio (invariant_radius c)); ("rate", As_ratio (step_rate c));
     ("disturbance", print_numbers (disturbance c)); ("tolerated", print_option As_ratio (tolerated c));
     ("ultimate", print_numbers (in_the_limit c)); ("gain", As_ratio (gain c)); ("offset", As_ratio (gain_offset c))].

  Definition print_proved (p : proved) : printed :=
    match p with
    | Lipschitz c => print_claim c
    | AtMost c required => As_object [("claim", print_claim c); ("proved", print_claim required)]
    | Exceeds c required => As_object [("claim", print_claim c); ("refuted", print_claim required)]
    | Radii c => print_radii c
    | Sensitivities constants tables =>
        As_object [("constants", print_list print_claim constants); ("tables", print_list print_table tables)]
    | Safety c => print_loop c
    | Contraction c => print_contraction c
    end.
End Printing.
