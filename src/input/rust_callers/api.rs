//! Reads from a crate's sources what its users can name. Macros are not expanded, and rustc has the last word.

use std::collections::BTreeMap;
use std::path::Path;

use syn::{
    Attribute, Expr, ExprLit, Generics, ImplItem, Item, Lit, Signature, UseTree, Visibility,
};

use crate::files;

/// Modules are never nested this deep, unless links close their folders into a cycle.
const DEEPEST_MODULE: usize = 32;

#[derive(Default)]
pub struct Api {
    pub structs: BTreeMap<String, Struct>,
    pub functions: Vec<Signature>,
    pub has_main: bool,

    /// The public modules that offer each name, and those that offer all of another module.
    offers: BTreeMap<String, Vec<String>>,
    globs: Vec<String>,
}

#[derive(Default)]
pub struct Struct {
    /// `None` unless it is defined as public.
    pub generics: Option<Generics>,
    /// Its own public functions that are safe to call, each with the generics of its `impl`.
    pub functions: Vec<(Signature, Generics)>,
}

/// Where a module's items are.
struct Module<'a> {
    /// From the crate's root, as in `::sync::queue`. `None` if a module on the way is private.
    path: Option<String>,
    /// Where the files of its own modules are.
    folder: &'a Path,
    /// The folder of the file that holds it.
    beside: &'a Path,
    depth: usize,
}

fn is_public(visibility: &Visibility) -> bool {
    matches!(visibility, Visibility::Public(_))
}

/// The file of `#[path = "file"]`.
fn path_in(attribute: &Attribute) -> Option<String> {
    let pair =
        attribute.meta.require_name_value().ok().filter(|pair| pair.path.is_ident("path"))?;
    if let Expr::Lit(ExprLit { lit: Lit::Str(file), .. }) = &pair.value {
        Some(file.value())
    } else {
        None
    }
}

fn imports_main(tree: &UseTree) -> bool {
    match tree {
        UseTree::Path(path) => imports_main(&path.tree),
        UseTree::Group(group) => group.items.iter().any(imports_main),
        UseTree::Name(name) => name.ident == "main",
        UseTree::Rename(other) => other.rename == "main",
        UseTree::Glob(_) => false,
    }
}

fn is_plain(signature: &Signature) -> bool {
    signature.unsafety.is_none() && signature.asyncness.is_none()
}

impl Api {
    pub fn read(root: &Path) -> Self {
        let mut api = Self::default();
        api.add_file(
            root,
            &Module {
                path: Some(String::new()),
                folder: root.parent().unwrap_or(root),
                beside: root,
                depth: 0,
            },
        );
        api
    }

    /// What follows the crate's name in a path to the item.
    pub fn path_to(&self, name: &str) -> Option<String> {
        let modules = self.offers.get(name).unwrap_or(&self.globs);
        modules.iter().min_by_key(|module| module.len()).map(|module| format!("{module}::{name}"))
    }

    fn add_file(&mut self, file: &Path, module: &Module<'_>) {
        let Some(bytes) = files::read_named(file) else { return };
        let text = String::from_utf8_lossy(&bytes);

        if let Ok(parsed) = syn::parse_file(&text) {
            let module = Module {
                path: module.path.clone(),
                beside: file.parent().unwrap_or(file),
                ..*module
            };
            parsed.items.into_iter().for_each(|item| self.add_item(item, &module));
        }
    }

    fn add_item(&mut self, item: Item, module: &Module<'_>) {
        match item {
            Item::Mod(inner) if module.depth < DEEPEST_MODULE => {
                let name = inner.ident.to_string();
                let folder = &module.folder.join(&name);
                let path = match &module.path {
                    Some(outer) if is_public(&inner.vis) => Some(format!("{outer}::{name}")),
                    _ => None,
                };
                let own = Module { path, folder, depth: module.depth + 1, ..*module };
                match inner.content {
                    Some((_, items)) => {
                        items.into_iter().for_each(|item| self.add_item(item, &own))
                    }
                    None => match inner.attrs.iter().find_map(path_in) {
                        Some(path) => {
                            let file = module.beside.join(path);
                            self.add_file(
                                &file,
                                &Module { folder: file.parent().unwrap_or(folder), ..own },
                            )
                        }
                        None => [folder.with_extension("rs"), folder.join("mod.rs")]
                            .iter()
                            .for_each(|file| self.add_file(file, &own)),
                    },
                }
            }
            Item::Struct(defined) if is_public(&defined.vis) => {
                self.offer(defined.ident.to_string(), module);
                self.structs.entry(defined.ident.to_string()).or_default().generics =
                    Some(defined.generics);
            }
            Item::Fn(function) if function.sig.ident == "main" => {
                self.has_main |= module.depth == 0
            }
            Item::Fn(function) if is_public(&function.vis) && is_plain(&function.sig) => {
                self.offer(function.sig.ident.to_string(), module);
                self.functions.push(function.sig);
            }
            Item::Use(import) if module.depth == 0 && imports_main(&import.tree) => {
                self.has_main = true
            }
            Item::Use(import) if is_public(&import.vis) => self.add_use(&import.tree, module),
            Item::Impl(block) if block.trait_.is_none() => {
                let Some(name) = super::values::name_of(&block.self_ty) else { return };
                let functions = block.items.into_iter().filter_map(|item| match item {
                    ImplItem::Fn(function)
                        if is_public(&function.vis) && is_plain(&function.sig) =>
                    {
                        Some((function.sig, block.generics.clone()))
                    }
                    _ => None,
                });
                self.structs.entry(name).or_default().functions.extend(functions);
            }
            _ => {}
        }
    }

    fn add_use(&mut self, tree: &UseTree, module: &Module<'_>) {
        match tree {
            UseTree::Path(path) => self.add_use(&path.tree, module),
            UseTree::Group(group) => group.items.iter().for_each(|tree| self.add_use(tree, module)),
            UseTree::Name(name) => self.offer(name.ident.to_string(), module),
            UseTree::Glob(_) => self.globs.extend(module.path.clone()),
            UseTree::Rename(_) => {}
        }
    }

    fn offer(&mut self, name: String, module: &Module<'_>) {
        if let Some(path) = &module.path {
            self.offers.entry(name).or_default().push(path.clone());
        }
    }
}
