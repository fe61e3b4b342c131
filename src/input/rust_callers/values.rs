//! Writes the arguments of a call, in Rust.
//!
//! A number is an input, and a closure only uses what it owns. A generic type is `String`, so that each value has memory of its
//! own to be misused, or `u64` where it must be `Copy`. Any other type has its default.

use syn::{
    FnArg, GenericArgument, GenericParam, Generics, PathArguments, PathSegment, ReturnType,
    Signature, Type, TypeParamBound, WherePredicate,
};

/// What the written values call.
pub const PRELUDE: &str = r#"unsafe extern "C" {
    #[link_name = "canary.anything"] safe fn any() -> u32;
    #[link_name = "canary.other_callers"] safe fn other_callers();
}
fn another_caller(call: impl FnOnce()) { call() }
trait Value { fn value() -> Self; }
impl Value for String { fn value() -> Self { String::from("text") } }
impl Value for u64 { fn value() -> Self { 1 } }"#;

const NUMBERS: [&str; 14] = [
    "u8", "u16", "u32", "u64", "u128", "usize", "i8", "i16", "i32", "i64", "i128", "isize", "f32",
    "f64",
];

/// The generics of a function, and those of its `impl`.
#[derive(Clone, Copy)]
struct Scope<'a> {
    own: &'a Generics,
    outer: &'a Generics,
}

fn last_segment(ty: &Type) -> Option<&PathSegment> {
    if let Type::Path(path) = ty { path.path.segments.last() } else { None }
}

/// Without its module and its arguments.
pub fn name_of(ty: &Type) -> Option<String> {
    last_segment(ty).map(|segment| segment.ident.to_string())
}

/// The `T` of `Box<T>`.
pub fn inner_of(ty: &Type) -> Option<&Type> {
    let PathArguments::AngleBracketed(list) = &last_segment(ty)?.arguments else { return None };
    list.args.iter().find_map(|argument| {
        if let GenericArgument::Type(inner) = argument { Some(inner) } else { None }
    })
}

fn parameters(signature: &Signature) -> impl Iterator<Item = &Type> {
    signature
        .inputs
        .iter()
        .filter_map(|input| if let FnArg::Typed(typed) = input { Some(&*typed.ty) } else { None })
}

/// `None` unless the generics have a type of that name.
fn bounds<'a>(generics: &'a Generics, name: &str) -> Option<Vec<&'a PathSegment>> {
    let declared = generics.type_params().find(|each| each.ident == name)?;
    let predicates = generics.where_clause.iter().flat_map(|clause| &clause.predicates);
    let later = predicates.filter_map(|predicate| match predicate {
        WherePredicate::Type(own) if name_of(&own.bounded_ty).as_deref() == Some(name) => {
            Some(&own.bounds)
        }
        _ => None,
    });
    Some(traits(declared.bounds.iter().chain(later.flatten())))
}

fn traits<'a>(bounds: impl IntoIterator<Item = &'a TypeParamBound>) -> Vec<&'a PathSegment> {
    let of_trait = |bound: &'a TypeParamBound| {
        if let TypeParamBound::Trait(own) = bound { own.path.segments.last() } else { None }
    };
    bounds.into_iter().filter_map(of_trait).collect()
}

fn type_within(bounds: &[&PathSegment]) -> &'static str {
    if bounds.iter().any(|bound| bound.ident == "Copy") { "u64" } else { "String" }
}

/// The arguments of a generic struct, as in `::<String, 2>`. `blocks` are the generics of its `impl`s.
pub fn type_arguments<'a>(
    generics: &'a Generics,
    blocks: impl Iterator<Item = &'a Generics> + Clone,
) -> String {
    let argument = |parameter: &GenericParam| match parameter {
        GenericParam::Lifetime(_) => Some("'static"),
        GenericParam::Const(_) => Some("2"),
        GenericParam::Type(ty) if ty.default.is_some() => None,
        GenericParam::Type(ty) => {
            let all = blocks
                .clone()
                .chain([generics])
                .filter_map(|each| bounds(each, &ty.ident.to_string()));
            Some(type_within(&Vec::from_iter(all.flatten())))
        }
    };
    format!("::<{}>", Vec::from_iter(generics.params.iter().map_while(argument)).join(", "))
}

/// With commas between them, and without the receiver.
pub fn arguments(signature: &Signature, outer: &Generics) -> String {
    let scope = Scope { own: &signature.generics, outer };
    Vec::from_iter(parameters(signature).map(|ty| scope.value(ty))).join(", ")
}

impl Scope<'_> {
    fn value(self, ty: &Type) -> String {
        let name = name_of(ty).unwrap_or_default();
        match (ty, inner_of(ty)) {
            (Type::Reference(to), _) => format!(
                "&{}{}",
                if to.mutability.is_some() { "mut " } else { "" },
                self.value(&to.elem)
            ),
            (Type::Paren(inner), _) => self.value(&inner.elem),
            (Type::Slice(of), _) => format!("vec![{}]", self.value(&of.elem)),
            (Type::ImplTrait(own), _) => self.within(&traits(&own.bounds)),
            (Type::TraitObject(own), _) => self.within(&traits(&own.bounds)),
            (_, Some(inner)) if name == "Vec" => format!("vec![{}]", self.value(inner)),
            (_, Some(inner)) if name == "Box" => format!("Box::new({})", self.value(inner)),
            (_, Some(inner)) if name == "Arc" => {
                format!("std::sync::Arc::new({})", self.value(inner))
            }
            _ if NUMBERS.contains(&name.as_str()) => format!("(any() as {name})"),
            _ if name == "bool" => "(any() != 0)".to_owned(),
            _ if name == "str" => r#"*"text""#.to_owned(),
            _ if name == "String" => "String::value()".to_owned(),
            _ if bounds(self.outer, &name).is_some() => "Value::value()".to_owned(),
            _ => bounds(self.own, &name)
                .map_or("Default::default()".to_owned(), |bounds| self.within(&bounds)),
        }
    }

    /// A value of some type that has those traits.
    fn within(self, bounds: &[&PathSegment]) -> String {
        let call = bounds.iter().find_map(|bound| match &bound.arguments {
            PathArguments::Parenthesized(call) => Some(call),
            _ => None,
        });
        let Some(call) = call else { return format!("{}::value()", type_within(bounds)) };
        let result = match &call.output {
            ReturnType::Type(_, result) => self.value(result),
            ReturnType::Default => String::new(),
        };
        let parameters = vec!["_"; call.inputs.len()].join(", ");
        format!(
            "{{ let owned = String::value(); move |{parameters}| {{ drop(owned.clone()); {result} }} }}"
        )
    }
}
